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
# By module, the classes whose `__iter__` begins a pass. The second does not call that of the first.
LOADERS = {"torch.utils.data.dataloader": "DataLoader", "torchdata.stateful_dataloader": "StatefulDataLoader"}
# By module, the script whose `install` is given that module.
SCRIPTS = {"_pytest.mark": "marked_tests", "IPython.core.interactiveshell": "notebooks"}
COPIED = ("__module__", "__name__", "__qualname__", "__doc__")
SERVERS = ("uvicorn.", "gunicorn.", "werkzeug.", "django.")
IS_FUNCTION, IS_COROUTINE = 0x1, 0x80


def is_from_signal_handler(error: Exception) -> bool:
    """A handler may run inside any hook, and what it raises, such as a timeout, must reach the host.

    It is known by its arguments, which include the frame that it interrupted.
    """
    entry: "Any" = error.__traceback__
    while entry.tb_next is not None:
        interrupted, entry = entry.tb_frame, entry.tb_next
        if entry.tb_frame.f_code.co_flags & IS_FUNCTION:
            for value in entry.tb_frame.f_locals.values():
                if value is interrupted or type(value) is tuple and value and value[-1] is interrupted:
                    return True
    return False


class GuardedCall:
    """Calls a function of ours, and keeps its failures from the host."""

    def __init__(self, function: "Callable[..., Any]") -> None:
        self.function = function

    def __call__(self, *args: "Any") -> "Any":
        try:
            return self.function(*args)
        except Exception as error:
            if is_from_signal_handler(error):
                raise
            return None

    def __reduce__(self) -> "Any":
        # cloudpickle copies a script's functions, hooks included, to processes that may lack the shim.
        # There this object becomes `tuple`, which does nothing when it is called.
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


def copy_metadata(hook: "Any", original: "Any") -> "Any":
    """Does what `functools.wraps` does, without importing it."""
    # From Python 3.14, reading `__annotations__` runs them, and they may name what does not exist.
    annotations = "__annotate__" if getattr(original, "__annotate__", None) else "__annotations__"
    for attribute in (*COPIED, annotations):
        setattr(hook, attribute, getattr(original, attribute))
    vars(hook).update(vars(original), __wrapped__=original)
    return hook


class Hooks:
    # For the other scripts, which cannot import this one.
    guard = GuardedCall
    copy_metadata = staticmethod(copy_metadata)
    is_from_signal_handler = staticmethod(is_from_signal_handler)

    def __init__(self, watcher: "Any") -> None:
        self.watcher, self.shim = watcher, watcher.shim
        self.counters: "dict[str, Any]" = {}
        self.searching: "set[str]" = set()
        self.passes: "Any" = None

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
                        spec.loader = NotifyingLoader(spec.loader, GuardedCall(lambda: self.on_import(name)))
                    return spec
            return None
        finally:
            self.searching.discard(name)

    def on_import(self, name: str) -> None:
        # `vars` is used because `getattr` would make a lazy module import the attribute.
        namespace = vars(sys.modules[name])
        for packages, owner, method, source in HOOKS:
            if name.startswith(packages) and owner in namespace:
                self.hook_method(namespace[owner], method, source)
        if name in LOADERS:
            self.hook_loader(namespace[LOADERS[name]])
        if name in SCRIPTS:
            self.shim.load(SCRIPTS[name]).install(self, sys.modules[name])
        if self.watcher.function is not None:
            self.watcher.function.on_import(name)
        self.hook_work(name)

    def hook_work(self, name: str) -> None:
        """Counts the steps or the requests that the module handles, if any."""
        script = "servers" if name.startswith(SERVERS) else "steps"
        if script not in self.counters:
            self.counters[script] = self.shim.load(script).Counter(self)
        self.counters[script].on_import(name, vars(sys.modules[name]))

    def hook_method(self, owner: type, method: str, source: str) -> None:
        original: "Any" = vars(owner).get(method)

        def begin_epoch() -> None:
            # One list of callbacks may call another, and only the outer call begins an epoch. Frame 3 is
            # the hook's caller: above this function come the guard and the hook.
            if sys._getframe(3).f_code is not original.__code__:
                self.shim.mark(source)

        if self.can_hook(original):
            setattr(owner, method, self.wrap_with_action(original, begin_epoch))

    def hook_loader(self, owner: "Any") -> None:
        original = owner.__iter__
        if not self.can_hook(original):
            return
        self.passes = self.passes or self.shim.load("loaders").PassHistory(self.shim)
        begin, attach = GuardedCall(self.passes.begin_pass), GuardedCall(self.passes.attach_iterator)

        def leakscan_hook(self: "Any", *args: "Any", **kwargs: "Any") -> "Any":
            begun = begin(self)
            iterator = original(self, *args, **kwargs)
            attach(begun, iterator)
            return iterator

        owner.__iter__ = copy_metadata(leakscan_hook, original)

    @staticmethod
    def can_hook(function: "Any") -> bool:
        """Whether it is a Python function, and no hook of ours."""
        return isinstance(function, type(copy_metadata)) and function.__globals__ is not globals()

    @staticmethod
    def wrap_with_action(original: "Any", action: "Callable[[], None]") -> "Any":
        """A function that does `action` and is otherwise `original`."""
        guarded = GuardedCall(action)

        def leakscan_hook(*args: "Any", **kwargs: "Any") -> "Any":
            guarded()
            return original(*args, **kwargs)

        async def leakscan_async_hook(*args: "Any", **kwargs: "Any") -> "Any":
            guarded()
            return await original(*args, **kwargs)

        is_async = original.__code__.co_flags & IS_COROUTINE
        return copy_metadata(leakscan_async_hook if is_async else leakscan_hook, original)
