"""What each of the test services does with a request."""

import os
import traceback
from pathlib import Path

kept = []


def announce_worker():
    Path(f"ready-{os.getpid()}").touch()


def handle():
    """Keeps a block too large to be sampled, unless the service is the fixed one. Returns the pid."""
    kept.append(os.urandom(256 << 10))  # leak
    if os.environ.get("FIXED"):
        kept.clear()
    assert not [frame for frame in traceback.extract_stack() if frame.filename.startswith("<leakscan")]
    return str(os.getpid())
