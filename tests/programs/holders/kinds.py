"""Keeps memory in many ways, each from a line of its own. It needs no package, and runs on 3.6."""

import array
import collections
import ctypes
import functools
import gc
import io
import mmap
import threading
import weakref

SIZE = 300_000
libc = ctypes.CDLL(None)
libc.malloc.restype = ctypes.c_void_p
history, by_patient, nested, views, streams, maps, weak = [], {}, [], [], [], [], []
numbers, texts = [], set()


class Trainer:
    registry = []

    def __init__(self):
        self.name = "trainer"
        self.outputs = collections.deque()
        self.__cache = {}

    def remember(self, key):
        self.__cache[key] = bytearray(b"x" * SIZE)  # private


class Slotted:
    __slots__ = ("items",)


class Record:
    def __init__(self, payload):
        self.payload = payload


class Parent:
    def __init__(self, payload):
        self.children = [Child(self, payload)]


class Child:
    def __init__(self, parent, payload):
        self.parent, self.payload = parent, payload


def make_recorder():
    unused, seen = 1, []

    def record(item):
        seen.append(item)
        return unused

    return record


@functools.lru_cache(maxsize=None)
def load(key):
    return b"x" * (SIZE + key)  # lru_cache


def remember(item, memo=[]):  # noqa: B006
    memo.append(item)


def stream():
    kept = []
    while True:
        kept.append(b"x" * SIZE)  # generator
        yield


def epochs():
    done = []
    for epoch in range(10):
        done.append(b"x" * SIZE)  # loop
        yield epoch


def wait_for_ever(ready):
    batch = b"x" * SIZE  # thread
    ready.set()
    threading.Event().wait()
    return batch


trainer, slotted, record, source, chain = Trainer(), Slotted(), make_recorder(), stream(), None
slotted.items = []


def leak_reference(item):
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(item))
    return item


def keep(epoch):
    global chain
    history.append(b"x" * SIZE)  # global
    by_patient["secret_%d" % epoch] = b"x" * SIZE  # untracked
    nested.append(Record((epoch, b"x" * SIZE)))  # nested
    trainer.outputs.append(array.array("d", [1.0]) * (SIZE // 8))  # attribute
    trainer.remember(epoch)
    Trainer.registry.append(b"x" * SIZE)  # class
    slotted.items.append(b"x" * SIZE)  # slot
    record(b"x" * SIZE)  # closure
    remember(b"x" * SIZE)  # default
    load(epoch)
    next(source)
    chain = (b"x" * SIZE, chain)  # chain
    views.append(memoryview(bytearray(b"x" * SIZE))[:8])  # memoryview
    streams.append(io.BytesIO(b"x" * SIZE))  # BytesIO
    maps.append(mmap.mmap(-1, SIZE, mmap.MAP_PRIVATE))  # mmap
    maps[-1].write(b"x" * SIZE)
    numbers.extend([None] * (SIZE // 8))  # list itself
    texts.update("%0200d" % (epoch * 1000 + n) for n in range(1000))  # small
    ready = threading.Event()
    threading.Thread(target=wait_for_ever, args=(ready,), daemon=True).start()
    ready.wait()


def lose():
    Parent(b"x" * SIZE)  # cycle
    leak_reference(b"x" * SIZE)  # count
    weak.append(weakref.ref(leak_reference(Record(b"x" * SIZE))))  # weakly known
    ctypes.memset(libc.malloc(SIZE), 1, SIZE)  # native


def main():
    losses = []
    for epoch in epochs():
        libc.leakscan_epoch(None)
        losses.append(b"x" * SIZE)  # local
        keep(epoch)
        lose()


gc.disable()
main()
