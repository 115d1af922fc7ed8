"""The shim's exported functions. They are reached through ctypes, which needs no injection."""

import functools
import os
from typing import Any, Callable, Optional


@functools.lru_cache(maxsize=None)
def _library() -> Any:
    try:
        import ctypes

        library = ctypes.CDLL(None)
        library.leakscan_epoch.argtypes = [ctypes.c_char_p]
        library.leakscan_epoch.restype = None
        library.leakscan_trace_path.restype = ctypes.c_char_p
        library.leakscan_flush.restype = None
    except (ImportError, AttributeError, OSError, TypeError):  # No ctypes, no shim, or not Linux.
        return None
    return library


def mark_epoch(label: Optional[object]) -> None:
    library = _library()
    if library is not None:
        library.leakscan_epoch(None if label is None else str(label).encode("utf-8", "backslashreplace"))


@functools.lru_cache(maxsize=64)
def step_counter(unit: str) -> Callable[[], object]:
    """A function that counts one such unit."""
    name = str.encode(unit, "utf-8", "backslashreplace")
    if not hasattr(_library(), "leakscan_step"):  # No shim, or one that is older than this package.
        return lambda: None
    import ctypes

    # This kind of library keeps the GIL. Taking it back from another thread could cost milliseconds.
    count = ctypes.PyDLL(None).leakscan_step
    count.restype = None
    return functools.partial(count, name)


def trace_path() -> Optional[str]:
    """The trace that this process is being recorded in, or None when it is not."""
    library = _library()
    path = None if library is None else library.leakscan_trace_path()
    return None if path is None else os.fsdecode(path)


def flush() -> None:
    """Returns once the trace holds everything up to now, or after a bounded wait."""
    library = _library()
    if library is not None:
        library.leakscan_flush()
