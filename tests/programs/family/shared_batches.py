"""Keeps, without ever reading them, the batches that DataLoader workers hand over in shared memory."""

import torch
from torch.utils.data import DataLoader, TensorDataset

torch.set_num_threads(1)
loader = DataLoader(
    TensorDataset(torch.ones(32, 65536)), batch_size=4, num_workers=2, persistent_workers=True
)
kept = []
for _ in range(8):
    for batch in loader:  # leak
        kept.append(batch)
