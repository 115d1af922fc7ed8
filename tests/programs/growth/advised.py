"""Leaks that look like others, for which the usual advice would be wrong."""

import collections
import sys

way, kept = sys.argv[1], collections.deque()
if way == "backlog":
    for epoch in range(1, 25):
        print(f"Epoch {epoch}/24", flush=True)
        kept.extend(bytearray(b"x") * 100_000 for _ in range(40))
        for _ in range(100 if epoch % 4 == 0 else 0):
            kept.popleft()
else:
    import torch

    layer = torch.nn.Linear(256, 256)
    for epoch in range(1, 11):
        print(f"Epoch {epoch}/10", flush=True)
        for _ in range(100):
            output = layer(torch.ones(32, 256)).tanh()  # output
            kept.append(output.sum() if way == "graph" else output.detach())
