"""Keeps memory in the objects of awkward.c."""

import sys

sys.path.insert(0, sys.argv[1])
import awkward

named, hidden, chains, cache = [], [], [], awkward.Chain()
broken = [
    awkward.box(0, [], habit) for habit in ("crash", "abort", "signal", "wait") if sys.argv[2] == "broken"
]
for epoch in range(1, 11):
    print(f"Epoch {epoch}/10", flush=True)
    if broken:
        for number in range(7):
            named.append(awkward.box(number, b"x" * (100_000 + epoch), ""))  # named
        hidden.append(awkward.box(0, [b"x" * (300_000 + epoch)], "crash"))  # hidden
    else:
        chains.append(awkward.Chain())
        chains[-1].grow()  # each
        cache.grow()  # alone
