"""Begins an epoch at each call of the function that LEAKSCAN_EPOCH_FUNCTION names."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# multiprocessing runs the script under the second name in the processes that it spawns.
SCRIPTS = ("__main__", "__mp_main__")


def candidate_paths(name: str) -> "dict[str, list[str]]":
    """Each module that the name may refer to, with the attributes that lead from it to the function."""
    module, colon, rest = name.rpartition(":")
    parts = rest.split(".")
    if colon and module not in SCRIPTS:
        return {module: parts}
    paths = {".".join(parts[:split]): parts[split:] for split in range(1, len(parts))}
    return {**paths, **dict.fromkeys(SCRIPTS, paths.get(SCRIPTS[0], parts))}


def resolve_attribute(namespace: "Any", path: "list[str]") -> "Any":
    """The class or module that holds the path's last name, and what it holds. Runs no code of the host's."""
    owner = None
    for name in path[:-1]:
        owner = namespace.get(name)
        if not issubclass(type(owner), (type, type(sys))):
            return None, None
        holders = reversed(owner.__mro__) if issubclass(type(owner), type) else [owner]
        namespace = {key: value for holder in holders for key, value in vars(holder).items()}
    return owner, namespace.get(path[-1])


class NamedFunction:
    def __init__(self, hooks: "Any", name: str) -> None:
        self.hooks, self.shim, self.name = hooks, hooks.shim, name
        self.paths = candidate_paths(name)
        if getattr(sys, "argv", [])[:1] != ["-c"]:  # That is how multiprocessing starts its helpers.
            self.shim.expect_function()
        if SCRIPTS[0] in self.paths:
            self.trace_script()

    def on_import(self, module: str) -> None:
        if module in self.paths and module not in SCRIPTS:
            self.try_to_hook(vars(sys.modules[module]), self.paths[module])

    def try_to_hook(self, namespace: "dict[str, Any]", path: "list[str]") -> None:
        owner, found = resolve_attribute(namespace, path)
        if found is None:
            return
        self.paths = {}
        self.shim.found_function()
        self.stop_tracing()
        descriptor = type(found) if type(found) in (staticmethod, classmethod) else None
        original: "Any" = found.__func__ if descriptor else found
        if type(original).__name__ != "function":
            self.shim.notice(f"{self.name} marks no epochs: it is a {type(found).__name__}, not a function.")
            return
        hook = self.hooks.wrap_with_action(original, lambda: self.shim.mark("function"))
        if owner is None:
            namespace[path[-1]] = hook
        else:
            setattr(owner, path[-1], descriptor(hook) if descriptor else hook)
        # pickle checks that a function is the one that its own module has under its name.
        if original.__globals__.get(original.__qualname__) is original:
            original.__globals__[original.__qualname__] = hook

    def trace_script(self) -> None:
        """The script never finishes importing, so follow its top-level lines until the function exists."""
        if sys.gettrace() is not None:
            return
        sys.settrace(self.on_call)
        frame: "Any" = sys._getframe()
        while frame is not None:
            frame.f_trace = self.on_call(frame, "call", None)
            frame = frame.f_back

    def stop_tracing(self) -> None:
        if sys.gettrace() == self.on_call:
            sys.settrace(None)

    def on_call(self, frame: "Any", event: str, argument: "Any") -> "Any":
        if frame.f_code.co_name != "<module>" or frame.f_globals.get("__name__") not in SCRIPTS:
            return None
        path = self.paths.get(SCRIPTS[0])
        if path and path[0] in frame.f_code.co_names:
            return self.on_line
        if "spawn_main" not in frame.f_code.co_names:  # Otherwise the real script is still to come.
            self.stop_tracing()
        return None

    def on_line(self, frame: "Any", event: str, argument: "Any") -> "Any":
        try:
            path = self.paths[SCRIPTS[0]]
            self.try_to_hook(frame.f_globals, path)
            if path[0] not in frame.f_globals:
                return self.on_line
        except Exception:
            pass
        self.stop_tracing()
        return None
