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
    is_in_module = colon and module not in SCRIPTS
    if is_in_module:
        parts = module.split(".") + parts
    paths = {".".join(parts[:split]): parts[split:] for split in range(1, len(parts))}
    if is_in_module:
        return paths
    return {**paths, **dict.fromkeys(SCRIPTS, paths.get(SCRIPTS[0], parts))}


def is_module(value: "Any") -> bool:
    return issubclass(type(value), type(sys))


def names_in(owner: "Any") -> "dict[str, Any]":
    """What a module or class holds, with what it inherits. Runs no code of the host's."""
    if is_module(owner):
        return object.__getattribute__(owner, "__dict__")  # type: ignore[no-any-return]
    holders = reversed(owner.__mro__) if issubclass(type(owner), type) else ()
    return {key: value for holder in holders for key, value in vars(holder).items()}


def is_lazy(owner: "Any") -> bool:
    """Whether it is a module that may import a name only when asked for it."""
    return is_module(owner) and ("__getattr__" in names_in(owner) or "__getattr__" in names_in(type(owner)))


def is_loaded(name: str, lazy_module: "Any") -> bool:
    """Whether a module of the same package has or holds that name, so that asking imports nothing early."""
    package = names_in(lazy_module)["__name__"].partition(".")[0] + "."
    siblings = ((key, module) for key, module in sys.modules.copy().items() if key.startswith(package))
    return any(key.endswith("." + name) or name in names_in(module) for key, module in siblings)


class NamedFunction:
    def __init__(self, hooks: "Any", name: str) -> None:
        self.hooks, self.shim, self.name = hooks, hooks.shim, name
        self.paths = candidate_paths(name)
        self.imported: "set[str]" = set()
        # Packages in which any import may be the one that a lazy module is waiting for.
        self.lazy_packages: "set[str]" = set()
        if getattr(sys, "argv", [])[:1] != ["-c"]:  # That is how multiprocessing starts its helpers.
            self.shim.expect_function()
        if SCRIPTS[0] in self.paths:
            self.trace_script()

    def wants_module(self, module: str) -> bool:
        return module in self.paths or module.partition(".")[0] in self.lazy_packages

    def on_import(self, module: str) -> None:
        if module in self.paths and module not in SCRIPTS:
            self.imported.add(module)
        for candidate in sorted(self.imported, reverse=True):
            if candidate in self.paths:
                owner = sys.modules.get(candidate)
                self.try_to_hook(owner, names_in(owner), self.paths[candidate])

    def look_up(self, owner: "Any", namespace: "dict[str, Any]", name: str) -> "Any":
        if name in namespace or not is_lazy(owner):
            return namespace.get(name)
        self.lazy_packages.add(namespace["__name__"].partition(".")[0])
        # This fails while its module is still being imported, and is tried again after that.
        return self.hooks.guard(getattr)(owner, name) if is_loaded(name, owner) else None

    def try_to_hook(self, owner: "Any", namespace: "dict[str, Any]", path: "list[str]") -> None:
        """`namespace` is that of `owner`, which is None for the script."""
        for name in path[:-1]:
            owner = self.look_up(owner, namespace, name)
            namespace = names_in(owner)
        found = self.look_up(owner, namespace, path[-1])
        if found is None or not self.paths:  # Asking a lazy module may have led here already.
            return
        self.paths, self.lazy_packages = {}, set()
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
            self.try_to_hook(None, frame.f_globals, path)
            if path[0] not in frame.f_globals:
                return self.on_line
        except Exception as error:
            if self.hooks.is_from_signal_handler(error):
                raise
        self.stop_tracing()
        return None
