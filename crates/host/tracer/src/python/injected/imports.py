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
MODULES = (".callbacks", ".callback_list", ".fit_loop", ".trainer_callback", ".data.dataloader")


class Watcher:
    """A finder that finds nothing itself."""

    def __init__(self, shim: "Any") -> None:
        self.shim = shim
        self.named: "set[str]" = set()
        self.hooks: "Any" = None
        self.follows_objects = False

    def follow_objects_after_site(self) -> None:
        """What `site` makes never grows, and recording it would double a short script's time."""
        # It defines `quit` just before it looks for `sitecustomize`, which brings us here.
        if not self.follows_objects and (sys.flags.no_site or hasattr(builtins, "quit")):
            self.follows_objects = True
            self.shim.follow_objects()

    def load_hooks(self) -> "Any":
        self.hooks = self.hooks or self.shim.load("hooks").Hooks(self)
        return self.hooks

    def wants(self, name: str) -> bool:
        return name.endswith(MODULES) and name.startswith(PACKAGES) or name in self.named

    def find_spec(self, name: str, path: "Any" = None, target: "Any" = None) -> "Any":
        try:
            self.follow_objects_after_site()
            return self.load_hooks().find_spec(name, path, target) if self.wants(name) else None
        except Exception:  # The other finders now get their turn, and raise it again if it is theirs.
            return None

    def find_module(self, name: str, path: "Any" = None) -> None:
        """Old libraries call this on every finder."""


def install(shim: "Any") -> None:
    watcher = Watcher(shim)
    sys.meta_path.insert(0, watcher)
    watcher.follow_objects_after_site()
    if shim.epoch_function():
        watcher.load_hooks().follow_function(shim.epoch_function())
    for name in filter(watcher.wants, list(sys.modules)):
        watcher.load_hooks().imported(name)
