"""Trains in many ways, one after another, and leaves a copy of the trace so far after each.

Prints each way's name and how many steps it took. One process does them all, since imports are slow.
"""

import contextlib
import copy
import ctypes
import multiprocessing
import os
import pickle
import shutil
import traceback
import warnings

import torch
from torch.optim import SGD
from transformers import Trainer, TrainerCallback, TrainingArguments

torch.set_num_threads(1)
shim = ctypes.CDLL(None)
kept = []


class Model(torch.nn.Linear):
    def __init__(self):
        super().__init__(4, 1)

    def forward(self, inputs, labels):
        return {"loss": (super().forward(inputs) - labels).square().mean()}


def new_optimizer(kind=SGD):
    return kind(Model().parameters(), lr=0.1)


def new_trainer(steps, *callbacks):
    quiet = {"save_strategy": "no", "report_to": [], "disable_tqdm": True}
    arguments = TrainingArguments(
        "out", max_steps=steps, gradient_accumulation_steps=2, use_cpu=True, **quiet
    )
    data = [{"inputs": torch.ones(4), "labels": torch.ones(1)}] * 4000
    return Trainer(Model(), arguments, train_dataset=data, eval_dataset=data, callbacks=list(callbacks))


@contextlib.contextmanager
def raises_without_our_frames():
    try:
        yield
    except ZeroDivisionError:
        assert "<leakscan" not in traceback.format_exc(), traceback.format_exc()
    else:
        raise AssertionError("nothing was raised")


def trainer_then_evaluation():
    class Keep(TrainerCallback):
        def on_step_end(self, *args, **kwargs):
            kept.append(torch.ones(64 << 10))  # leak

    trainer = new_trainer(150, Keep())
    trainer.train()
    trainer.evaluate()
    return 150


def plain_loop_after_a_trainer_that_failed():
    class Fail(TrainerCallback):
        def on_step_begin(self, args, state, control, **kwargs):
            1 / (3 - state.global_step)

    with raises_without_our_frames():
        new_trainer(10, Fail()).train()
    optimizer = new_optimizer()
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
    for _ in range(7):
        optimizer.step()
        scheduler.step()
    with raises_without_our_frames():
        optimizer.step(lambda: 1 / 0)
    return 3 + 7


def two_optimizers():
    critic, generator = new_optimizer(), new_optimizer()
    for _ in range(6):
        critic.step()
        generator.step()
    return 6


def nested_optimizers():
    class Outer(SGD):
        def step(self):
            super().step()
            inner.step()

    outer, inner = new_optimizer(Outer), new_optimizer()
    for _ in range(5):
        outer.step()
    return 5


def copied_optimizers():
    optimizer = new_optimizer()
    for make_copy in (copy.deepcopy, lambda original: pickle.loads(pickle.dumps(original))):
        optimizer = make_copy(optimizer)
        optimizer.step()
        optimizer.step()
    return 4


def compiled():
    """Steps around a compiled model count. One that is itself compiled stays one graph, and does not."""

    class Halve(torch.optim.Optimizer):
        def step(self):
            self.param_groups[0]["params"][0].data.mul_(0.5)

    model = torch.compile(Model(), backend="eager", fullgraph=True)
    optimizer, halve = SGD(model.parameters(), lr=0.1), Halve(model.parameters(), {})
    compiled_step = torch.compile(halve.step, backend="eager", fullgraph=True)
    with warnings.catch_warnings(record=True) as warned:
        for _ in range(3):
            model(torch.ones(4), torch.ones(1))["loss"].backward()
            optimizer.step()
            compiled_step()
    assert not warned, [str(warning) for warning in warned]
    return 3


def lightning_with_accumulation():
    import lightning

    class Module(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.model = Model()

        def training_step(self, batch, index):
            1 / (2 - self.current_epoch)
            return self.model(batch, torch.ones(1))["loss"]

        def configure_optimizers(self):
            return SGD(self.parameters(), lr=0.1)

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_epochs=3, accumulate_grad_batches=2, accelerator="cpu", **quiet)
    with raises_without_our_frames():
        trainer.fit(Module(), torch.utils.data.DataLoader(torch.ones(7, 4)))
    assert trainer.global_step == 8
    return 8


def keras_around_an_optimizer():
    os.environ["KERAS_BACKEND"] = "torch"
    import keras

    optimizer, synced_by = new_optimizer(), set()

    class Custom(keras.Sequential):
        def state_sync(self):
            """Costly with JAX. Keras calls it whenever a callback is asked for its model."""
            synced_by.update(frame.filename for frame in traceback.extract_stack(limit=3))

        def train_step(self, data):
            optimizer.step()
            return super().train_step(data)

    model, data = Custom([keras.layers.Dense(1)]), (torch.ones(12, 4), torch.ones(12, 1))
    model.compile("sgd", "mse")
    model.fit(
        *data, batch_size=2, validation_data=data, callbacks=[keras.callbacks.CallbackList([])], verbose=0
    )
    model.compile("sgd", "mse", steps_per_execution=3)
    model.fit(*data, batch_size=2, verbose=0)
    failing = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda batch, logs: 1 / 0)
    with raises_without_our_frames():
        model.fit(*data, callbacks=[failing], verbose=0)
    assert synced_by and "<leakscan steps>" not in synced_by
    return 12


def run_rank(rank):
    torch.distributed.init_process_group("gloo", f"file://{os.getcwd()}/group", rank=rank, world_size=2)
    optimizer = new_optimizer()
    for _ in range(9):
        optimizer.step()
    torch.distributed.barrier()
    shim.leakscan_flush()


def ranks_without_a_launcher():
    ranks = [multiprocessing.get_context("fork").Process(target=run_rank, args=[rank]) for rank in range(2)]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join()
        assert rank.exitcode == 0
    return 9


def counted_by_the_program_too():
    optimizer = new_optimizer()
    for _ in range(4):
        optimizer.step()
        shim.leakscan_step(None)
    return 4


for way in (
    trainer_then_evaluation,
    plain_loop_after_a_trainer_that_failed,
    two_optimizers,
    nested_optimizers,
    copied_optimizers,
    compiled,
    lightning_with_accumulation,
    keras_around_an_optimizer,
    counted_by_the_program_too,
    ranks_without_a_launcher,
):
    steps = way()
    shim.leakscan_flush()
    shutil.copy("trace.bin", f"{way.__name__}.bin")
    print("took", way.__name__, steps)
