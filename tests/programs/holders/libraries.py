"""Keeps memory in NumPy's, PyTorch's and Pillow's objects."""

import gc

import leakscan
import numpy as np
import torch
from PIL import Image

frames, corners, tensors, storages, images, shared = {}, [], [], [], [], []
ragged = np.empty(10, object)
weights = torch.ones(16, 1024, requires_grad=True)


class Watched(torch.Tensor):
    @classmethod
    def __torch_function__(cls, *args, **kwargs):
        raise SystemExit("the scan called __torch_function__")


class Step:
    def __init__(self, output):
        self.output, self.again = output, self


def main():
    total, watched = 0, []
    for epoch in range(10):
        leakscan.epoch()
        frames[epoch] = np.ones((8, 96, 96), "float32")  # dict
        corners.append(np.ones((512, 512))[100:102, :2])  # view
        ragged[epoch] = np.ones(50_000)  # object array
        tensors.append(torch.ones(300, 400, dtype=torch.int32))  # tensor
        storages.append(torch.ones(100_000).untyped_storage())  # storage
        shared.append(torch.from_numpy(np.ones(50_000)))  # from_numpy
        watched.append(torch.ones(100_000).as_subclass(Watched))  # subclass
        images.append(Image.new("RGB", (400, 400), "red"))  # image
        Step(torch.ones(100_000))  # tensor in a cycle
        hidden = torch.tanh_(torch.ones(128, 16) @ weights)  # graph
        total = total + hidden.sum()
        knot = np.empty(2, object)
        knot[0], knot[1] = [knot], np.ones(50_000)  # cycle through an array


gc.disable()
torch.set_num_threads(1)
main()
