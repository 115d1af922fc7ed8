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
    """Stands in for an attribute of a class. Calls `action(instance, caller's frame)` at each lookup.

    Libraries that mock or patch methods take it straight from the class's `__dict__`. To them it passes for
    the original.
    """

    def __init__(self, original: "Any", action: "Action") -> None:
        self._original, self._action, self.__doc__ = original, action, original.__doc__

    def __get__(self, instance: "Any", owner: "Any" = None) -> "Any":
        if instance is not None:
            self._action(instance, sys._getframe().f_back)
        return self._original.__get__(instance, owner)

    def __call__(*args: "Any", **kwargs: "Any") -> "Any":  # The original may be given a `self` by name.
        return args[0]._original(*args[1:], **kwargs)

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_original"), name)

    @property  # type: ignore[misc]
    def __class__(self) -> "Any":
        return type(self._original)


class InheritedMethod(WatchedAttribute):
    """Asks the base classes each time, since the host may patch them or put another class among them."""

    def __init__(self, heir: "Any", name: str, action: "Action") -> None:
        super().__init__(getattr(heir, name), action)
        self._heir, self._name = heir, name

    def __get__(self, instance: "Any", owner: "Any" = None) -> "Any":
        if instance is not None:
            self._action(instance, sys._getframe().f_back)
        return getattr(super(self._heir, owner if instance is None else instance), self._name)


class LookupWatcher:
    def __init__(self, hooks: "Any") -> None:
        self.guard = hooks.guard

    def watch_method(self, owner: "Any", name: str, action: "Action") -> None:
        """Does nothing unless the class has or inherits such a method, and it is not yet watched."""
        classes = owner.__mro__ if isinstance(owner, type) else ()
        original = next((vars(base)[name] for base in classes if name in vars(base)), None)
        if type(original) is not type(LookupWatcher.watch_method):
            return
        if name in vars(owner):
            self.watch_descriptor(owner, name, original, action)
        else:
            setattr(owner, name, InheritedMethod(owner, name, self.guard(action)))

    def watch_descriptor(self, owner: "Any", name: str, descriptor: "Any", action: "Action") -> None:
        setattr(owner, name, WatchedAttribute(descriptor, self.guard(action)))
