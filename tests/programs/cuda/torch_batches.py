"""A loader that pins its batches. With "keep", four batches of 1 MiB stay alive each epoch."""

import sys

import torch

assert torch.cuda.is_available()
loader = torch.utils.data.DataLoader(torch.ones(16, 1 << 16), batch_size=4, pin_memory=True)
kept = []
for epoch in range(1, 11):
    print(f"Epoch {epoch}/10", flush=True)
    for batch in loader:  # pinned
        if sys.argv[1] == "keep":
            kept.append(batch)
