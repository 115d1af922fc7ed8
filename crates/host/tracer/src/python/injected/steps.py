"""Counts training steps: those of a framework's loop, or else those of PyTorch's optimizers."""

import sys
from _thread import get_ident
from _weakref import ref

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

KERAS = ("keras.", "tf_keras.", "tensorflow")
LIGHTNING = ("lightning.", "pytorch_lightning.")
OPTIMIZERS = "torch.optim.optimizer"
# Some models have an optimizer for each parameter. More than this in one step are new ones each time.
MAX_OPTIMIZERS = 16384


class OptimizerRounds:
    """Makes one step of several optimizers that take turns, as a GAN's do.

    A round begins whenever an optimizer steps again, so the count follows the one that steps most often.
    """

    def __init__(self) -> None:
        self.first: "Any" = None
        self.stepped: "set[int]" = set()

    def begins_round(self, optimizer: "Any") -> bool:
        is_over = self.first is None or self.first() is None or len(self.stepped) == MAX_OPTIMIZERS
        if is_over or id(optimizer) in self.stepped:
            self.first, self.stepped = ref(optimizer), {id(optimizer)}
            return True
        self.stepped.add(id(optimizer))
        return False


class Counter:
    def __init__(self, hooks: "Any") -> None:
        self.shim, self.is_from_signal_handler = hooks.shim, hooks.is_from_signal_handler
        self.watch_method = self.shim.load("lookups").LookupWatcher(hooks).watch_method
        self.rounds = OptimizerRounds()
        # By id, the code of the functions in which frameworks loop over their steps.
        self.loops: "dict[int, Any]" = {}
        # The thread on which a framework has begun a step and not yet ended it.
        self.stepping_thread: "int | None" = None

    def on_import(self, name: str, namespace: "dict[str, Any]") -> None:
        if name == OPTIMIZERS:
            self.hook_optimizers(namespace)
        elif name.startswith(KERAS):
            self.hook_keras(namespace)
        elif name.startswith(LIGHTNING):
            loop = namespace.get("_TrainingEpochLoop") or namespace.get("TrainingEpochLoop")
            self.watch_method(loop, "advance", self.begin_step)
            self.watch_method(loop, "on_advance_end", self.end_lightning_batch)
        elif name.startswith("transformers."):
            handler = namespace.get("CallbackHandler")
            self.watch_method(handler, "on_step_begin", self.begin_step)
            self.watch_method(handler, "on_step_end", lambda handler, caller: self.end_step(1))

    def count_steps(self, steps: int) -> None:
        # A process may join its group at any time, and not every launcher gives it a rank.
        is_initialized = getattr(sys.modules.get("torch.distributed"), "is_initialized", None)
        if is_initialized is not None and is_initialized():
            self.shim.mark_collective()
        self.shim.count_for_hook("step", steps)

    def begin_step(self, owner: "Any", caller: "Any") -> None:
        self.loops[id(caller.f_code)] = caller.f_code
        self.stepping_thread = get_ident()

    def end_step(self, steps: int) -> None:
        self.stepping_thread = None
        if steps:
            self.count_steps(steps)

    def end_lightning_batch(self, loop: "Any", caller: "Any") -> None:
        self.end_step(0 if loop._should_accumulate() else 1)

    def hook_keras(self, namespace: "dict[str, Any]") -> None:
        # One list of callbacks may hold another. Only the outer one is called from outside this module.
        def begin_batch(callbacks: "Any", caller: "Any") -> None:
            if caller.f_globals is not namespace:
                self.begin_step(callbacks, caller)

        def end_batch(callbacks: "Any", caller: "Any") -> None:
            if caller.f_globals is not namespace:
                # In Keras 3 `model` is a property, which copies JAX's state back into the model.
                model = vars(callbacks).get("_model")
                # Keras 2 keeps this in a variable, and reading that could wait for a GPU.
                steps = getattr(model, "__dict__", {}).get("steps_per_execution")
                self.end_step(steps if isinstance(steps, int) else 1)

        self.watch_method(namespace.get("CallbackList"), "on_train_batch_begin", begin_batch)
        self.watch_method(namespace.get("CallbackList"), "on_train_batch_end", end_batch)

    def hook_optimizers(self, namespace: "dict[str, Any]") -> None:
        torch, older_check = namespace["torch"], namespace.get("is_compiling")
        end_optimizer_step, is_from_signal_handler = self.end_optimizer_step, self.is_from_signal_handler

        # torch.compile traces this too. It must find no call that it cannot follow, which would break the
        # graph, and no global name, for which it would try to import this module.
        def after_step(optimizer: "Any", args: "Any", kwargs: "Any") -> None:
            try:
                if not (older_check or torch.compiler.is_compiling)():
                    end_optimizer_step(optimizer)
            except Exception as error:
                if is_from_signal_handler(error):
                    raise

        if "register_optimizer_step_post_hook" in namespace:
            namespace["register_optimizer_step_post_hook"](after_step)

    def end_optimizer_step(self, optimizer: "Any") -> None:
        # Optimizers that step during the backward pass may do so on autograd's threads.
        if self.stepping_thread not in (None, get_ident()):
            return
        # The stack tells whether this is part of a framework's step or of another optimizer's. Unlike a
        # flag, it is right after an exception too. Frame 2 is PyTorch's wrapper around every `step`.
        frame: "Any" = sys._getframe(2)
        wrapper, frame = frame.f_code, frame.f_back
        while frame is not None:
            if frame.f_code is wrapper or id(frame.f_code) in self.loops:
                return
            frame = frame.f_back
        if self.rounds.begins_round(optimizer):
            self.count_steps(1)
