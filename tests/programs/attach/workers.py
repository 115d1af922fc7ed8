"""Starts a worker for "fork" and "spawn". For any other word, all of them keep memory for twelve epochs."""

import multiprocessing
import sys

kept = []


def work(connection):
    while True:
        connection.send(None)
        connection.recv()
        kept.append(bytearray(b"x") * (1 << 20))  # worker


if __name__ == "__main__":
    shared, connections = bytearray(b"x") * (100 << 20), []
    print("ready", flush=True)
    for word in map(str.strip, sys.stdin):
        if word in ("fork", "spawn"):
            context = multiprocessing.get_context(word)
            own, workers = context.Pipe()
            worker = context.Process(target=work, args=(workers,), daemon=True)
            worker.start()
            own.recv()
            connections.append(own)
            word = worker.pid
        else:
            for epoch in range(1, 13):
                print(f"Epoch {epoch}/12", file=sys.stderr)
                for connection in connections:
                    connection.send(None)
                    connection.recv()
        print(word, flush=True)
    print("done")
