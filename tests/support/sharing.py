"""Builds and recordings that are made once in a test run, however many tests and workers use them."""

import functools
import hashlib
import pickle
import tempfile
from pathlib import Path
from typing import Any, Callable

from filelock import FileLock

# Set by conftest.py, to the same folder in every worker.
run_folder = None


def once_per_run(make: Callable[..., Any]) -> Callable[..., Any]:
    """Calls `make(folder, *args)` once for each set of arguments, with an empty folder that callers omit.

    The result is pickled. Tests run side by side, so they must leave the folder as it is.
    """

    @functools.wraps(make)
    def shared(*args: Any) -> Any:
        key = hashlib.sha256(repr((make.__module__, make.__qualname__, args)).encode()).hexdigest()[:16]
        result = run_folder / f"{key}.pickle"
        with FileLock(run_folder / f"{key}.lock"):
            if not result.exists():
                folder = Path(tempfile.mkdtemp(prefix=f"{make.__name__}-", dir=run_folder))
                result.write_bytes(pickle.dumps(make(folder, *args)))
        return pickle.loads(result.read_bytes())

    return shared
