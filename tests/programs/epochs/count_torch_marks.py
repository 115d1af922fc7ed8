"""Runs the injected hooks on every loop of torch_loops.py, and prints each loop's number of markers.

A trace holds one run, and importing PyTorch for each loop would take minutes. So this counts the calls
that the hooks make to the shim, in a child for each loop.
"""

import multiprocessing
import sys
import types
from pathlib import Path

marks = multiprocessing.Value("i", 0)


def load(name):
    module = types.ModuleType(name)
    exec((Path(sys.argv[1]) / f"{name}.py").read_text(), vars(module))
    return module


def mark(source):
    marks.value += source == "torch"


load("imports").install(types.SimpleNamespace(load=load, mark=mark, epoch_function=str, follow_objects=str))

import torch_loops  # noqa: E402

for loop in torch_loops.LOOPS:
    marks.value = 0
    child = multiprocessing.get_context("fork").Process(target=loop)
    child.start()
    child.join()
    print(loop.__name__, "failed" if child.exitcode else marks.value, flush=True)
