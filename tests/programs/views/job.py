"""Keeps 3 MiB each epoch at one line, and a forked worker keeps 1 MiB at another.

With --until FILE it then waits until that exists.
Any other argument becomes the epochs' label and a function's name.
"""

import os
import sys
import time

import leakscan

MIB = 1 << 20
kept = []


def load_batch():
    kept.append(b"x" * (3 * MIB))  # large


def log_metrics():
    kept.append(b"</script><img src=x onerror=window.injected=1>!!" * (MIB // 48))  # small


def serve(requests, replies):
    while os.read(requests, 1) == b"1":
        log_metrics()
        os.write(replies, b"1")
    os._exit(0)


def main(arguments):
    stop_file = arguments[1] if arguments[:1] == ["--until"] else None
    label = arguments[0] if arguments and not stop_file else None
    if label:
        load_batch.__code__ = load_batch.__code__.replace(co_name=label, co_qualname=label)
    requests, replies = os.pipe(), os.pipe()
    if os.fork() == 0:
        os.close(requests[1])
        serve(requests[0], replies[1])
    for _ in range(12):
        leakscan.epoch(label)
        load_batch()
        os.write(requests[1], b"1")
        os.read(replies[0], 1)
    while stop_file and not os.path.exists(stop_file):
        time.sleep(0.05)
    os.close(requests[1])
    os.wait()


main(sys.argv[1:])
