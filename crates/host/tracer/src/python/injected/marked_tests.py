"""Fails a test that is marked `leakscan` when no plugin acts on the marker. pytest would let it pass."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PLUGIN = "leakscan.pytest_plugin"
NOT_LOADED = (
    "this test is marked leakscan, but leakscan's pytest plugin is not loaded, so its memory would not be "
    f"checked. Install the leakscan package for this Python. If it is installed, add `-p {PLUGIN}`."
)


def is_unchecked(item: "Any") -> bool:
    if item.get_closest_marker("leakscan") is None or item.config.pluginmanager.is_blocked(PLUGIN):
        return False
    hooks = item.config.hook.pytest_runtest_call.get_hookimpls()
    return all(hook.function.__module__ != PLUGIN for hook in hooks)


def install(hooks: "Any", module: "Any") -> None:
    """The module is one of pytest's own plugins, so pytest calls any hook that it has."""
    guarded = hooks.guard(is_unchecked)

    def pytest_runtest_call(item: "Any") -> None:
        if guarded(item):
            sys.modules["pytest"].fail(NOT_LOADED, pytrace=False)

    vars(module).setdefault("pytest_runtest_call", pytest_runtest_call)
