"""Imports for a while, then loops with no markers until it is killed."""

import importlib
import os
import signal
import sys
import time

for name in ("asyncio", "decimal", "email.mime.text", "http.server", "pydoc", "unittest", "xml.dom.minidom"):
    importlib.import_module(name)
    time.sleep(0.15)

kept = []
for _ in range(150):
    batch = b"x" * 300_000 + os.urandom(1)  # batch
    if "--keep" in sys.argv:
        kept.append(batch)
    time.sleep(0.02)
os.kill(os.getpid(), signal.SIGKILL)
