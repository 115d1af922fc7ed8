"""Prints all that a scan could have changed: calls of its code, the collector's counts, lifetimes."""

import ctypes
import gc
import sys

calls = []


def spy(name):
    def method(*args):
        calls.append(name)
        return 1

    return method


SPECIAL = "repr str getattr getattribute eq hash len iter bool buffer sizeof dir index array"
METHODS = {"__%s__" % name: spy(name) for name in SPECIAL.split()}
Meta = type("Meta", (type,), dict(METHODS))
Touchy = Meta("Touchy", (dict,), dict(METHODS, shape=property(spy("shape")), __del__=spy("del")))
# A class may have the name of one of the interpreter's, or of NumPy's.
impostors = [type(name, (), {})() for name in ("frame", "numpy.ndarray", "collections.deque", "function")]
kept, counts, mark = Touchy(), [None] * 10, ctypes.CDLL(None).leakscan_epoch


def trace(frame, event, argument):
    calls.append(frame.f_code.co_name)


def main():
    for epoch in range(10):
        dict.__setitem__(kept, epoch, Touchy(data=b"x" * 300_000))  # kept
        cycle = Touchy(data=b"x" * 300_000)  # garbage
        dict.__setitem__(cycle, "self", cycle)
        references = sys.getrefcount(kept)
        sys.setprofile(trace)
        mark(None)
        sys.setprofile(None)
        counts[epoch] = gc.get_count(), sys.getrefcount(kept) - references


gc.collect()
gc.callbacks.append(spy("gc"))
if hasattr(sys, "addaudithook"):
    sys.addaudithook(lambda event, arguments: calls.append(event))
main()
print(sorted(set(calls)), counts)
