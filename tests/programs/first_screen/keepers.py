"""Each case allocates at the line with its name. The lines that add to and define its holder are marked too.

In the later cases, some line looks as if it kept the memory, and does not.
"""

import collections
import functools
import heapq
import operator

import leakscan
import store

SIZE = 200_000
history = []  # defines global
by_key = collections.defaultdict(list)  # defines grouped
notes = []  # defines helper
twice, sizes, queue = [], [], []  # defines several
shadowed = []  # defines shadowed
reset = []


def remember(item):
    notes.append(item)  # adds helper


@functools.lru_cache(maxsize=None)
def load(key):  # defines cached
    return b"x" * (SIZE + key)  # cached


class Video:
    def __init__(self):
        self.frames = {}  # defines attribute

    def __getitem__(self, index):
        pixels = b"x" * SIZE  # attribute
        self.frames[index] = (  # adds attribute
            index,
            pixels,
        )
        return len(pixels)


class Previews:
    def __init__(self):
        self.shown = []  # defines unnamed

    def update(self):
        self.image = b"x" * SIZE  # unnamed
        self.shown.append(self.image)  # adds unnamed


class Logger:
    def __init__(self):
        self.outputs = []

    def record(self, output):
        vars(self)["outputs"].append(output)


class Model:
    def __init__(self):
        self.outputs = []

    def step(self):
        output = b"x" * SIZE  # other class
        self.outputs.append(len(output))
        return output


def plainly(epoch):
    batch = b"x" * SIZE  # global
    text = "history.append(batch)"  # history.append(batch)
    result = (text, batch)
    history.append(result)  # adds global
    part = b"x" * SIZE  # grouped
    by_key[epoch].append(part)  # adds grouped
    note = b"x" * SIZE  # helper
    remember(note)
    row = b"x" * SIZE  # module
    store.put(row)


def two_additions():
    output = b"x" * SIZE  # two additions
    twice.append(len(output))
    twice.append(output)


def under_another_name():
    output = b"x" * SIZE  # passed on
    queue.append((len(output), b""))
    heapq.heappush(queue, (0, output))


def shadowing():
    output = b"x" * SIZE  # shadowed
    shadowed = []
    shadowed.append(output)
    globals()["shadowed"].append(output)


def unrelated(epoch):
    output = b"x" * SIZE  # unrelated
    sizes.append(epoch)
    alias = sizes
    alias.append(output)


def main(callback):
    global reset
    losses = []  # defines local
    reset = []
    video, logger, model = Video(), Logger(), Model()
    for epoch in range(10):
        leakscan.epoch()
        loss = b"x" * SIZE  # local
        if epoch >= 0:
            losses += [loss]  # adds local
        again = b"x" * SIZE  # defined twice
        reset.append(again)  # adds defined twice
        video[epoch]
        logger.record(model.step())
        operator.methodcaller("update")(callback)
        load(epoch)
        plainly(epoch)
        two_additions()
        under_another_name()
        shadowing()
        unrelated(epoch)


main(Previews())
