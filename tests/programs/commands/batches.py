"""Usage: batches.py COUNT UNIT. Keeps 64 KiB for each unit of work, and has no epochs."""

import sys
import time

import leakscan

kept = []
for _ in range(int(sys.argv[1])):
    leakscan.step(sys.argv[2])
    kept.append(b"x" * 65536)
    time.sleep(0.005)
