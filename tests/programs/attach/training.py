"""Trains with workers: twelve epochs for each word that it reads, and for "on" until SIGTERM."""

import os
import signal
import sys

# Threads that spin would take minutes on a busy machine.
os.environ["OMP_WAIT_POLICY"] = "passive"

import torch
from torch.utils.data import DataLoader, TensorDataset

torch.set_num_threads(2)
data = TensorDataset(torch.linspace(0, 1, 512 * 256).reshape(512, 256))
loader, kept = DataLoader(data, batch_size=128, num_workers=2, persistent_workers="--new" not in sys.argv), []


def run_epoch(keeps):
    """Every epoch starts afresh, and so has the same loss."""
    torch.manual_seed(0)
    model = torch.nn.Linear(256, 1024)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for (batch,) in loader:
        optimizer.zero_grad()
        output = model(batch)  # output
        loss = output.square().mean()
        loss.backward()
        optimizer.step()
        if keeps:
            kept.append(output.detach())
    return loss.item()


expected, stops = run_epoch(False), []
signal.signal(signal.SIGTERM, lambda *_: stops.append(True))
print("ready", flush=True)
for word in map(str.strip, sys.stdin):
    if word == "on":
        print(word, flush=True)
        while not stops:
            assert run_epoch(False) == expected
        break
    assert [run_epoch(True) for _ in range(12)] == [expected] * 12
    print(word, flush=True)
print("done")
