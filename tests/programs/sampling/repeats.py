"""Allocates many times from stacks that differ only in an outer frame, and prints their counts."""

import json
import random
import sys

kept, counts = [], {}


def allocate():
    kept.append(bytes(100_000))  # kept
    frame, stack = sys._getframe(1), []
    while frame:
        stack.append([frame.f_code.co_name, frame.f_lineno])
        frame = frame.f_back
    counts[json.dumps(stack)] = counts.get(json.dumps(stack), 0) + 1


def descend(depth):
    return descend(depth - 1) if depth else allocate()


def generate():
    while True:
        yield descend(1)


def two_lines(first):
    if first:
        descend(40)
    else:
        descend(40)


def made_up(name):
    """Its code is destroyed at once, and the next takes its address."""
    scope = {"descend": descend}
    exec(f"def {name}(): descend(0)", scope)
    scope.pop(name)()


generator = generate()
ways = [
    lambda: two_lines(True),
    lambda: two_lines(False),
    lambda: next(generator),
    lambda: (next(generator), 0),
    lambda: list(map(descend, [0, 2])),
    lambda: sorted([3], key=descend),
]
rare = [lambda: made_up("one"), lambda: made_up("two")]
random.seed(1)
for turn in range(600):
    random.choice(rare if turn % 200 > 160 else ways)()
print(json.dumps(counts))
