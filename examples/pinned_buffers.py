"""A prefetcher keeps every page-locked staging buffer. Needs torch and a CUDA device.

A buffer must outlive its asynchronous copy, so it goes on a list, which nothing ever trims. No
`malloc` block grows. With --fixed, only the buffers that can still be in flight are kept, and
PyTorch's cache of pinned blocks serves the rest.
"""

import sys
from collections import deque

import torch

EPOCHS, STEPS, IN_FLIGHT = 10, 8, 2
FIXED = "--fixed" in sys.argv


class Prefetcher:
    def __init__(self) -> None:
        self.in_flight: deque[torch.Tensor] = deque(maxlen=IN_FLIGHT if FIXED else None)

    def stage(self, batch: torch.Tensor) -> torch.Tensor:
        """A copy that `.to("cuda", non_blocking=True)` can send while the CPU goes on."""
        staged = batch.pin_memory()  # grows
        self.in_flight.append(staged)
        return staged


def main() -> None:
    prefetcher = Prefetcher()
    batch = torch.rand(16, 4, 64, 64)
    for epoch in range(EPOCHS):
        print(f"Epoch {epoch + 1}/{EPOCHS}", flush=True)
        for _ in range(STEPS):
            prefetcher.stage(batch)


if __name__ == "__main__":
    main()
