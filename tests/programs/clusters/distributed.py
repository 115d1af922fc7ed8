"""Data-parallel training in which rank 1 keeps 8 MiB an epoch."""

import torch
import torch.distributed as dist

dist.init_process_group("gloo")
model = torch.nn.Linear(64, 1)
kept = []
for epoch in range(1, 11):
    print(f"Epoch {epoch}/10", flush=True)
    dist.barrier()
    model(torch.ones(8, 64)).sum().backward()
    dist.all_reduce(model.weight.grad)
    if dist.get_rank() == 1:
        kept.append(torch.ones(2 << 20))  # one rank
    dist.barrier()
dist.destroy_process_group()
