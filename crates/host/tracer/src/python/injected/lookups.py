"""Notices that a method is about to be called, without wrapping it.

A wrapper would show in the traceback of whatever the method raises. A descriptor has done its work, and
returned the method itself, before the call begins.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    Action = Callable[[Any, Any], None]


class WatchedAttribute:
    """Stands in for an attribute of a class. Calls `action(instance, caller's frame)` at each lookup."""

    def __init__(self, original: "Any", action: "Action") -> None:
        self.original, self.action = original, action

    def __get__(self, instance: "Any", owner: "Any" = None) -> "Any":
        if instance is not None:
            try:  # noqa: SIM105 (the host may not have imported contextlib)
                self.action(instance, sys._getframe(1))
            except Exception:
                pass
        return self.original.__get__(instance, owner)


def watch_method(owner: "Any", name: str, action: "Action") -> None:
    """Does nothing unless the class has such a method, of its own or inherited, that is not yet watched."""
    classes = owner.__mro__ if isinstance(owner, type) else ()
    original = next((vars(base)[name] for base in classes if name in vars(base)), None)
    if isinstance(original, type(watch_method)):
        setattr(owner, name, WatchedAttribute(original, action))
