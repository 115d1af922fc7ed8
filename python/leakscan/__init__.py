"""Marks epochs and counts work, for leakscan. Without leakscan's shim in the process, nothing happens."""

from typing import Any, Iterable, Iterator, Optional, TypeVar

from leakscan import _shim

__all__ = ["epoch", "epochs", "step"]

_Item = TypeVar("_Item")


def epoch(label: Optional[object] = None) -> None:
    """Begins an epoch. Reports show `str(label)` beside it."""
    _shim.mark_epoch(label)


def epochs(iterable: Iterable[_Item]) -> Iterator[_Item]:
    """Yields each item, and begins an epoch just before: `for n in leakscan.epochs(range(10))`."""
    for item in iterable:
        # Other items may be large, or slow to describe.
        epoch(item if isinstance(item, (int, str)) else None)
        # Hand over the only reference, so that the item dies when it would without this loop.
        handed = [item]
        del item
        yield handed.pop()


def step(unit: str = "step") -> None:
    """Counts one unit of work, such as a "step", "request" or "batch". It never waits."""
    _shim.step_counter(unit)()


def load_ipython_extension(shell: Any) -> None:
    """Called by `%load_ext leakscan`."""
    from leakscan import _notebook

    _notebook.register_magic(shell)
