"""Keeps COUNT objects an epoch, amid churn of their like, and prints the bytes that it kept in one.

Tests replace the expression that makes them. No extension module is imported unless asked for, so that
this also runs in an interpreter that was loaded with RTLD_LOCAL.
"""

import os
import sys

COUNT = int(os.environ.get("COUNT", 5000))
EPOCHS = 8
reader, writer = os.pipe()


def feed():
    os.write(writer, b"x" * 100)
    return reader


def train_epoch(kept, first):
    for n in range(first, first + COUNT):
        for _ in range(4):
            made = str(n).rjust(60)  # churn
            del made
        kept[n] = str(n).rjust(60)  # leak


def main():
    kept = [None] * (COUNT * EPOCHS)
    for epoch in range(EPOCHS):
        train_epoch(kept, epoch * COUNT)
    parts = kept[0][1:] if isinstance(kept[0], tuple) else ()
    print(COUNT * sum(map(sys.getsizeof, (kept[0], *parts))))
    return kept


if os.environ.get("STOP_TRACEMALLOC"):
    import tracemalloc

    tracemalloc.start()
    assert tracemalloc.get_object_traceback(str(COUNT).rjust(60))
    tracemalloc.stop()
kept = main()
