"""Imports the modules that it is given, and then does what `rounds.c` does, with Python's small objects."""

import importlib
import sys
import time

for name in sys.argv[1:]:
    importlib.import_module(name)

for line in sys.stdin:
    began = last = time.perf_counter()
    rounds, longest = 0, 0.0
    while last - began < float(line):
        pairs = [(str(number), number / 3) for number in range(500)]
        took = time.perf_counter() - last
        rounds, longest, last = rounds + 1, max(longest, took), last + took
    print(rounds, longest, flush=True)
