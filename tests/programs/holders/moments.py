"""Leaks in the situation that its argument names."""

import ctypes
import gc
import multiprocessing
import os
import signal
import sys
import threading
import time

libc = ctypes.CDLL(None)


def train(steps=10, pause=lambda: libc.leakscan_epoch(None), finish=lambda: None):
    batches = []
    for _ in range(steps):
        pause()
        batches.append(b"x" * 300_000)  # batches
    finish()


def killed():
    train(finish=lambda: os.kill(os.getpid(), signal.SIGKILL))


def unmarked():
    train(150, lambda: time.sleep(0.02))


def worker():
    process = multiprocessing.get_context("fork").Process(target=unmarked)
    process.start()
    process.join()


def thread(target=train):
    trainer = threading.Thread(target=target)
    trainer.start()
    trainer.join()


def printing_thread():
    numbers = iter(range(1, 11))
    thread(lambda: train(pause=lambda: print("Epoch %d/10" % next(numbers), flush=True)))


def silent_thread():
    thread(unmarked)


def busy():
    def churn():
        while True:
            ring = [{n: (n, [n])} for n in range(50)]
            ring.append(ring)
            time.sleep(0)

    for _ in range(3):
        threading.Thread(target=churn, daemon=True).start()
    train()


def frozen():
    def pause():
        cycle = [b"x" * 1_000_000]  # frozen
        cycle.append(cycle)
        gc.freeze()
        libc.leakscan_epoch(None)

    train(pause=pause)


def huge():
    def pause():
        cycle = [b"x" * 3_000_000]  # among many
        cycle.append(cycle)
        libc.leakscan_epoch(None)

    gc.disable()
    crowd = [[] for _ in range(3_000_000)]
    train(5, pause)
    os._exit(not crowd)


class Recorder:
    def __init__(self):
        self.rows = []


class Callbacks:
    def on_log(self):
        libc.leakscan_epoch(None)
        self.callbacks[0].rows.append(b"x" * 300_000)  # rows


class Handler(Callbacks):
    def __init__(self):
        self.callbacks = [Recorder()]


def callbacks():
    trainer = [[Handler()]]
    for _ in range(10):
        trainer[0][0].on_log()


def healthy():
    crowd = [[n] for n in range(500_000)]
    kept = []
    for _ in range(10):
        libc.leakscan_epoch(None)
        kept.append(b"x" * 5000)
    return crowd


globals()[sys.argv[1]]()
