"""Keeps no memory, but replaces its workers, threads and code every epoch, until its input ends."""

import ctypes
import mmap
import multiprocessing
import select
import subprocess
import sys
import threading


def work(size):
    with mmap.mmap(-1, 1 << 20) as pages:
        pages[:size] = bytes(size)
    return len([str(number) * 9 for number in range(size)])


def main():
    epoch = 0
    while not select.select([sys.stdin], [], [], 0.5)[0]:
        epoch += 1
        ctypes.CDLL(None).leakscan_epoch(None)
        method = "spawn" if epoch % 60 == 0 else "fork"
        with multiprocessing.get_context(method).Pool(2) as pool:
            pool.map(work, [500, 1000])
        thread = threading.Thread(target=work, args=(1000,))
        thread.start()
        thread.join()
        exec(compile("work(300)", "<generated>", "exec"))
        subprocess.run(["true"], check=True)


if __name__ == "__main__":
    main()
