"""unmarked.py NAME runs one of these jobs, none of which marks epochs or counts work."""

import os
import queue
import signal
import sys
import threading
import time

MIB = 1 << 20


def turns(count):
    for turn in range(count):
        yield turn
        time.sleep(0.025)


def block(size=MIB):
    return b"x" * size


def evaluate(count):
    for _ in turns(count):
        sum(len(block(100_000)) for _ in range(5))


def leak(count):
    kept = []
    for _ in turns(count):
        kept.append(b"x" * MIB)  # leaks
    return kept


def leak_then_wait():
    kept = leak(60)
    time.sleep(3)
    return kept


def leak_then_evaluate():
    kept = leak(100)
    evaluate(35)
    return kept


def load_then_work():
    data = leak(25)
    evaluate(130)
    return data


def cache_fills():
    cache = {}
    for turn in turns(130):
        if turn % 50 not in cache:
            cache[turn % 50] = block()
        sum(len(block(100_000)) for _ in range(5))
    return cache


def late_leak():
    evaluate(100)
    return leak(30)


def one_off_lines():
    names = {}
    for turn in turns(80):
        exec(compile(f"kept_{turn} = b'x' * {MIB}", f"stage_{turn}.py", "exec"), names)
    return names


def producer_outruns_consumer():
    backlog = queue.Queue()

    def consume():
        while True:
            time.sleep(0.3)
            for _ in range(6):
                backlog.get()

    threading.Thread(target=consume, daemon=True).start()
    for _ in turns(140):
        backlog.put(b"x" * MIB)  # produces
    return backlog


def killed_in_a_surge():
    evaluate(100)
    surge = [b"x" * MIB for _ in range(150)]  # surges
    os.kill(os.getpid(), signal.SIGKILL)
    return surge


result = globals()[sys.argv[1]]()
