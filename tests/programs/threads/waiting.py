"""Has the pool of pool.c allocate for the main thread and for another, while a third one sleeps."""

import ctypes
import sys
import threading
import time

MIB = 1 << 20
pool, process = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(None)
pool.pool_make.restype = ctypes.c_void_p


def make_and_free():
    process.free(ctypes.c_void_p(pool.pool_make(4 * MIB, None)))


def sleep_after_using_the_pool():
    make_and_free()
    has_used_it.set()
    time.sleep(1000)


def batches():
    while True:
        yield pool.pool_make(3 * MIB, None)  # main


def hélper():
    pool.pool_make(2 * MIB, None)  # helper


has_used_it = threading.Event()
threading.Thread(target=sleep_after_using_the_pool, daemon=True).start()
has_used_it.wait()
source = batches()
for _ in range(10):
    process.leakscan_epoch(None)
    make_and_free()
    next(source)  # caller
    thread = threading.Thread(target=hélper)
    thread.start()
    thread.join()
    pool.pool_submit(MIB)
    time.sleep(0.02)
    while not ctypes.c_void_p.in_dll(pool, "pool_last"):
        time.sleep(0.02)
