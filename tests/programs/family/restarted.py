"""Workers that are forked anew each epoch, and are alive at its end. Only the parent may leak."""

import multiprocessing
import sys

import leakscan


def work(ready, stop):
    scratch = [bytes([1]) * 10_000 for _ in range(500)]
    ready.put(len(scratch))
    stop.get()


def main(leaky):
    context, kept = multiprocessing.get_context("fork"), []
    ready, stop = context.SimpleQueue(), context.SimpleQueue()
    for _ in range(10):
        if leaky:
            kept.append(bytes([1]) * 2_000_000)  # leak
        workers = [context.Process(target=work, args=(ready, stop)) for _ in range(3)]
        for worker in workers:
            worker.start()
            ready.get()
        leakscan.epoch()
        for _ in workers:
            stop.put(None)
        for worker in workers:
            worker.join()


main(sys.argv[1] == "leaky")
