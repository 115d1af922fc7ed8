"""Two workers that each keep 1 MB an epoch, in small or large blocks. The parent keeps nothing."""

import multiprocessing
import sys

import leakscan

kept = []


def work(tasks, done):
    for size in iter(tasks.get, None):
        for _ in range(1_000_000 // size):
            kept.append(bytes([1]) * size)  # leak
        done.put(True)


def main(method, size):
    context = multiprocessing.get_context(method)
    inherited = [bytes([1]) * 10_000 for _ in range(3000)]
    done, queues = context.SimpleQueue(), [context.SimpleQueue() for _ in range(2)]
    workers = [context.Process(target=work, args=(tasks, done)) for tasks in queues]
    for worker in workers:
        worker.start()
    for _ in leakscan.epochs(range(10)):
        for tasks in queues:
            tasks.put(size)
            done.get()
    for tasks, worker in zip(queues, workers):
        tasks.put(None)
        worker.join()
    return len(inherited)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
