"""Puts a marker in front of the function with which each framework begins an epoch."""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

# The start of a module's name, its class, the method, and the source of the markers.
HOOKS = (
    (("keras.", "tf_keras.", "tensorflow"), "CallbackList", "on_epoch_begin", "keras"),
    (("lightning.", "pytorch_lightning."), "_FitLoop", "on_advance_start", "lightning"),
    (("lightning.", "pytorch_lightning."), "FitLoop", "on_advance_start", "lightning"),
    (("transformers.",), "CallbackHandler", "on_epoch_begin", "transformers"),
)
LOADERS = "torch.utils.data.dataloader"
COPIED = ("__module__", "__name__", "__qualname__", "__doc__", "__annotations__")
IS_COROUTINE = 0x80


class Observer:
    """Calls a function of ours, and keeps its failures from the host."""

    def __init__(self, function: "Callable[..., Any]") -> None:
        self.function = function

    def __call__(self, *args: "Any") -> "Any":
        try:
            return self.function(*args)
        except Exception:
            return None

    def __reduce__(self) -> "Any":
        # cloudpickle sends a script's functions by value. There, calling this makes an empty tuple.
        return type, ((),)


class NotifyingLoader:
    """Stands in for a module's loader until the module runs, and then says that it has."""

    def __init__(self, loader: "Any", done: "Callable[[], None]") -> None:
        self._loader, self._done = loader, done

    def __getattr__(self, name: str) -> "Any":
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: "Any") -> None:
        if getattr(module.__spec__, "loader", None) is self:
            module.__spec__.loader = self._loader
        if getattr(module, "__loader__", None) is self:
            module.__loader__ = self._loader
        self._loader.exec_module(module)
        self._done()


class Hooks:
    def __init__(self, watcher: "Any") -> None:
        self.watcher, self.shim = watcher, watcher.shim
        self.searching: "set[str]" = set()
        self.function: "Any" = None

    def find_spec(self, name: str, path: "Any", target: "Any") -> "Any":
        """What the other finders make of the module, with a loader that tells us when it has run."""
        if name in self.searching:  # Another library's finder is asking all the others too.
            return None
        self.searching.add(name)
        try:
            for finder in sys.meta_path[sys.meta_path.index(self.watcher) + 1 :]:
                spec: "Any" = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
                if spec is not None:
                    if hasattr(spec.loader, "exec_module"):
                        spec.loader = NotifyingLoader(spec.loader, Observer(lambda: self.imported(name)))
                    return spec
            return None
        finally:
            self.searching.discard(name)

    def follow_function(self, name: str) -> None:
        self.function = self.shim.load("function").NamedFunction(self, name)
        self.watcher.named.update(self.function.paths)

    def imported(self, name: str) -> None:
        # Looking in the namespace does not wake a module that imports its attributes on demand.
        namespace = vars(sys.modules[name])
        for packages, owner, method, source in HOOKS:
            if name.startswith(packages) and owner in namespace:
                self.hook_method(namespace[owner], method, source)
        if name == LOADERS:
            self.hook_loader(namespace["DataLoader"])
        if self.function is not None:
            self.function.imported(name)

    def hook_method(self, owner: type, method: str, source: str) -> None:
        original: "Any" = vars(owner).get(method)

        def begin_epoch() -> None:
            # One list of callbacks may hold another. The hook's caller is above the observer and the hook.
            if sys._getframe(3).f_code is not original.__code__:
                self.shim.mark(source)

        if self.can_hook(original):
            setattr(owner, method, self.preceded(original, begin_epoch))

    def hook_loader(self, owner: "Any") -> None:
        original = owner.__iter__
        if not self.can_hook(original):
            return
        passes = self.shim.load("loaders").Passes(self.shim)
        begin, attach = Observer(passes.begin), Observer(passes.attach)

        def leakscan_hook(self: "Any", *args: "Any", **kwargs: "Any") -> "Any":
            begun = begin(self)
            iterator = original(self, *args, **kwargs)
            attach(begun, iterator)
            return iterator

        owner.__iter__ = disguise(leakscan_hook, original)

    @staticmethod
    def can_hook(function: "Any") -> bool:
        """Whether it is a Python function, and no hook of ours."""
        return isinstance(function, type(disguise)) and function.__globals__ is not globals()

    @staticmethod
    def preceded(original: "Any", action: "Callable[[], None]") -> "Any":
        """A function that does `action` and is otherwise `original`."""
        observer = Observer(action)

        def leakscan_hook(*args: "Any", **kwargs: "Any") -> "Any":
            observer()
            return original(*args, **kwargs)

        async def leakscan_async_hook(*args: "Any", **kwargs: "Any") -> "Any":
            observer()
            return await original(*args, **kwargs)

        is_async = original.__code__.co_flags & IS_COROUTINE
        return disguise(leakscan_async_hook if is_async else leakscan_hook, original)


def disguise(hook: "Any", original: "Any") -> "Any":
    """Does what `functools.wraps` does, without importing it."""
    for attribute in COPIED:
        setattr(hook, attribute, getattr(original, attribute))
    vars(hook).update(vars(original), __wrapped__=original)
    return hook
