"""Ends while daemon threads with deep stacks are allocating in C, without the GIL."""

import ctypes
import sys
import threading

library = ctypes.CDLL(sys.argv[1])
running = threading.Semaphore(0)


def descend(depth):
    if depth:
        return descend(depth - 1)
    running.release()
    library.churn_for_ever()


for _ in range(3):
    threading.Thread(target=descend, args=[300], daemon=True).start()
    running.acquire()
print("done")
