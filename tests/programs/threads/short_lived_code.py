"""Waits for the pool of pool.c in two short-lived functions, which take each other's address."""

import ctypes
import sys
import types

pool, process = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(None)


def first():
    pool.pool_make(3 << 20, None)  # first


def other():
    pool.pool_make(2 << 20, None)  # other


addresses = set()
for _ in range(10):
    process.leakscan_epoch(None)
    for function in (first, other):
        code = function.__code__.replace()
        addresses.add((id(code), function))
        types.FunctionType(code, globals())()
        del code
assert len({address for address, _ in addresses}) < len(addresses)
