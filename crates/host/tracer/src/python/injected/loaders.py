"""Decides which passes over PyTorch loaders begin an epoch.

A marker cannot be taken back, and the first pass may be a validation. So the first pass begins an
epoch, and a later one does when it repeats the pass of this epoch that looks most like training.
"""

import sys
import weakref  # PyTorch has imported it already.

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MAX_PASSES = 64


def call_site() -> int:
    """A hash of the whole stack, since training and validation often share a function."""
    frame: "Any" = sys._getframe()
    lines = []
    while frame is not None:
        if frame.f_globals.get("__name__") == "torch.utils.data._utils.fetch":
            raise LookupError("a data set is using a loader of its own")
        lines.append((frame.f_code.co_filename, frame.f_code.co_name, frame.f_lineno))
        frame = frame.f_back
    return hash(tuple(lines))


def autograd_node_count(torch: "Any") -> int:
    """How many nodes autograd has made on this thread. PyTorch before 2.1 does not say."""
    count = getattr(getattr(torch._C, "_autograd", None), "_get_sequence_nr", None)
    return int(count()) if count else 0


class LoaderPass:
    """One call of `DataLoader.__iter__`. It refers to the host's objects only weakly."""

    def __init__(self, torch: "Any", loader: "Any") -> None:
        sampler = getattr(loader.batch_sampler, "sampler", loader.sampler)
        self.site = call_site()
        self.grad_enabled = torch.is_grad_enabled()
        self.shuffled = "Random" in type(sampler).__name__ or vars(sampler).get("shuffle") is True
        self.length = len(sampler) if self.shuffled and hasattr(sampler, "__len__") else None
        self.first_node = autograd_node_count(torch)
        self.built_graph = False
        self.loader = weakref.ref(loader)
        self.data_id = id(loader.dataset)
        self.data = weakref.ref(loader.dataset) if type(loader.dataset).__weakrefoffset__ else self.loader
        self.iterator: "Any" = None
        self.data_is_new = True

    def training_score(self) -> "tuple[bool, bool, bool]":
        return self.grad_enabled, self.built_graph, self.shuffled

    def repeats(self, earlier: "LoaderPass") -> bool:
        if (self.grad_enabled, self.shuffled) != (earlier.grad_enabled, earlier.shuffled):
            return False
        if self.site != earlier.site:
            return self.loader() is earlier.loader() and earlier.is_exhausted()
        # One line that loops over two living data sets, such as training and validation, is still in the
        # same epoch. The exception is a new data set of the same length, which is the old one rebuilt.
        remade = self.data_is_new and self.length is not None and self.length == earlier.length
        return self.shares_data(earlier) or earlier.data() is None or remade

    def shares_data(self, other: "LoaderPass") -> bool:
        return self.data_id == other.data_id and other.data() is not None

    def is_exhausted(self) -> bool:
        """Whether a loop that counts steps still holds the exhausted iterator that it is replacing."""
        loader, iterator = self.loader(), self.iterator and self.iterator()
        if loader is None or iterator is None or getattr(loader, "persistent_workers", False):
            return False
        # A stateful loader holds its iterator too. The other two references are this function's, and
        # the list makes the argument count as one on every Python.
        if getattr(loader, "_iterator", None) is iterator and sys.getrefcount([iterator].pop()) <= 3:
            return False
        try:
            return bool(iterator._num_yielded >= len(loader))
        except (AttributeError, TypeError):  # An old PyTorch, or a stream with no length.
            return False


class PassHistory:
    """The passes of the current epoch, and of the one before."""

    def __init__(self, shim: "Any") -> None:
        self.shim = shim
        self.passes: "list[LoaderPass]" = []
        self.previous: "list[LoaderPass]" = []

    def begin_pass(self, loader: "Any") -> "LoaderPass | None":
        torch: "Any" = sys.modules["torch"]
        if getattr(torch.utils.data, "get_worker_info", type(None))() is not None:
            return None
        new = LoaderPass(torch, loader)
        new.data_is_new = not any(map(new.shares_data, self.previous))
        if self.passes:
            self.passes[-1].built_graph = new.first_node > self.passes[-1].first_node
        if self.begins_epoch(new):
            self.previous, self.passes = self.passes, []
            self.shim.mark("torch")
        elif len(self.passes) == MAX_PASSES:
            self.passes.remove(min(self.passes, key=LoaderPass.training_score))
        self.passes.append(new)
        return new

    def begins_epoch(self, new: LoaderPass) -> bool:
        if not self.passes:
            return True
        best = max(map(LoaderPass.training_score, self.passes))
        return any(old.training_score() == best and new.repeats(old) for old in self.passes)

    @staticmethod
    def attach_iterator(begun: "LoaderPass | None", iterator: "Any") -> None:
        if begun is not None:
            begun.iterator = weakref.ref(iterator)
