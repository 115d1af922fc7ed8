"""Waits for the host to import a framework. Every traced interpreter compiles this: keep it short."""

import builtins
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

# Keras keeps moving its callbacks, so the modules are known by their package and their last name.
PACKAGES = (
    "keras.",
    "tf_keras.",
    "tensorflow",
    "lightning.",
    "pytorch_lightning.",
    "transformers.",
    "torch.",
)
MODULES = (
    ".callbacks",
    ".callback_list",
    ".fit_loop",
    ".training_epoch_loop",
    ".trainer_callback",
    ".data.dataloader",
)
EXACT_MODULES = ("torchdata.stateful_dataloader", "_pytest.mark", "IPython.core.interactiveshell")
WORK_MODULES = (
    "torch.optim.optimizer",
    "uvicorn.protocols.http.h11_impl",
    "uvicorn.protocols.http.httptools_impl",
    "uvicorn.protocols.http.zttp_impl",
    "uvicorn.protocols.http.zttp_h2_impl",
    "gunicorn.config",
    "gunicorn.asgi.protocol",
    "werkzeug.serving",
    "django.core.servers.basehttp",
)


class ImportWatcher:
    """An entry of `sys.meta_path` that only watches imports. The other finders still find the modules."""

    def __init__(self, shim: "Any") -> None:
        self.shim = shim
        self.function: "Any" = None
        self.hooks: "Any" = None
        self.follows_objects = False

    def follow_objects_after_site(self) -> None:
        """Starts sampling once `site` has run, since recording it would double a short script's time."""
        # `site` defines `quit` just before it imports `sitecustomize`, and that import calls this finder.
        if not self.follows_objects and (sys.flags.no_site or hasattr(builtins, "quit")):
            self.follows_objects = True
            self.shim.follow_objects()

    def load_hooks(self) -> "Any":
        self.hooks = self.hooks or self.shim.load("hooks").Hooks(self)
        return self.hooks

    def wants_module(self, name: str) -> bool:
        if name in WORK_MODULES or self.function is not None and self.function.wants_module(name):
            return True
        return name.endswith(MODULES) and name.startswith(PACKAGES) or name in EXACT_MODULES

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        try:
            self.follow_objects_after_site()
            return self.load_hooks().find_spec(name, path, target) if self.wants_module(name) else None
        except Exception as error:
            if self.hooks is not None and self.hooks.is_from_signal_handler(error):
                raise
            return None  # The other finders now get their turn, and raise it again if it is theirs.

    def find_module(self, name: str, path: "Any" = None) -> None:
        """Old libraries call this on every finder."""


def install(shim: "Any") -> None:
    watcher = ImportWatcher(shim)
    sys.meta_path.insert(0, watcher)
    watcher.follow_objects_after_site()
    if shim.epoch_function():
        watcher.function = shim.load("function").NamedFunction(watcher.load_hooks(), shim.epoch_function())
    for name in filter(watcher.wants_module, list(sys.modules)):
        watcher.load_hooks().guard(watcher.hooks.on_import)(name)
    # Before an attach, leakscan's own package has found no shim, and remembers that.
    for cached in list(getattr(sys.modules.get("leakscan._shim"), "__dict__", {}).values()):
        getattr(cached, "cache_clear", tuple)()
