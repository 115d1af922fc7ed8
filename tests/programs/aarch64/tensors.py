"""Runs ten epochs for each word. Each keeps a large tensor and some small ones, among many that are freed."""

import sys

import leakscan
import torch

outputs, features = [], []
print("ready", flush=True)
for word in sys.stdin:
    for _ in range(10):
        leakscan.epoch()
        for _ in range(20):
            batch = torch.ones(1 << 18) * 2
            features.append(torch.ones(1 << 14))  # small
        outputs.append(torch.ones(1 << 20))  # large
    leakscan.epoch()
    print(word, end="", flush=True)

try:
    torch.empty(1 << 50)
except RuntimeError as error:
    print("done" if "you tried to allocate" in str(error) else error)
