"""A worker thread runs twelve epochs for each word that it reads. The main thread only waits for it."""

import os
import sys
import threading
import time

import leakscan

kept = []


def run_epoch(word):
    for number in range(8000):
        if word == "records":
            kept.append((number, word, word, word))  # records
        elif word == "texts":
            kept.append("text" * 30 + str(number))  # texts


def serve():
    leakscan.epoch()
    leakscan.step()
    print("ready", flush=True)
    for word in map(str.strip, sys.stdin):
        # An attach injects from a thread of its own, and does not wait for that.
        while len(os.listdir("/proc/self/task")) > 2:
            time.sleep(0.001)
        for _ in range(12):
            leakscan.epoch()
            run_epoch(word)
            leakscan.step()
        print(word, flush=True)


worker = threading.Thread(target=serve)
worker.start()
worker.join()
print("done")
