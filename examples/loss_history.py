"""A training loop that keeps every batch alive through its log. It needs no packages.

The log is meant to hold one number for each step, but it holds the step's whole result.
With --fixed it keeps the number alone.
"""

import random
import sys
from array import array
from typing import List, NamedTuple

EPOCHS, STEPS, BATCH_VALUES = 12, 8, 64 * 1024
FIXED = "--fixed" in sys.argv


class Result(NamedTuple):
    loss: float
    inputs: "array[float]"


def load_batch() -> "array[float]":
    return array("f", [random.random()]) * BATCH_VALUES  # grows


def train() -> float:
    weight = 0.0
    log: List[object] = []
    for epoch in range(1, EPOCHS + 1):
        print(f"Epoch {epoch}/{EPOCHS}", flush=True)
        for _ in range(STEPS):
            inputs = load_batch()
            mean = sum(inputs) / len(inputs)
            error = weight * mean - 3 * mean
            weight -= 0.5 * error * mean
            result = Result(error**2, inputs)
            log.append(result.loss if FIXED else result)
    return weight


if __name__ == "__main__":
    print(f"weight {train():.2f}")
