"""Leaks beside a large heap, and prints its longest pause and the cost of a round of its work.

Arguments: the number of dicts, the MiB of plain memory that it keeps rewriting, and the seconds to run.
"""

import gc
import sys
import time

dicts, mebibytes, seconds = map(int, sys.argv[1:])
gc.disable()
crowd = [{"rows": None, "number": number} for number in range(dicts)]
plain = bytearray(b"x") * (mebibytes << 20 or 1)
log: list[bytes] = []
began = last = leaked = time.monotonic()
longest, rounds, start_up = 0.0, 0, time.process_time()
while last < began + seconds:
    for step in range(rounds * 100, rounds * 100 + 100):
        plain[step * 4096 % len(plain)] = 1
        crowd[step % dicts]["rows"] = None
    if last > leaked + 0.02:
        log.append(b"x" * 100_000)
        # No root leads to a cycle, so a scan has to do all of its steps.
        cycle: list[object] = [b"x" * 50_000]
        cycle.append(cycle)
        leaked = last
    now = time.monotonic()
    longest, last, rounds = max(longest, now - last), now, rounds + 1
each = (time.process_time() - start_up) / rounds
print(f"longest pause {longest * 1000:.0f} ms, {each * 1e6:.1f} µs of processor time a round")
