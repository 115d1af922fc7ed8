"""Prints 8 epochs in the way that the argument names, never flushes, and keeps 1 MiB in each."""

import contextlib
import io
import logging
import os
import sys
import traceback

WAY = sys.argv[1]
real = sys.stdout


class Tee:
    def __init__(self, *streams):
        self.streams = streams

    def write(self, text):
        for stream in self.streams:
            stream.write(text)

    def flush(self):
        real.flush()


class Heading(str):
    pass


def announce(epoch):
    if WAY == "logging":
        logging.warning("Epoch %d/8", epoch)
    elif WAY == "bytes":
        print("next")
        sys.stdout.buffer.write(b"Epoch %d/8\n" % epoch)
        sys.stdout.flush()
    elif epoch % 4 == 1:
        print("Epoch", epoch)
    elif epoch % 4 == 2:
        sys.stdout.write(Heading(f"Epoch {epoch}\n"))
    else:
        print("█" * 100 if epoch % 4 else "🐍", "Epoch", epoch)


def distract(epoch):
    """None of this may begin an epoch."""
    with contextlib.redirect_stdout(io.StringIO()):
        print("Epoch", epoch + 1)
    with open("log.txt", "a") as log:
        print("Epoch", epoch + 1, file=log)
    if epoch == 3:
        if os.fork() == 0:
            sys.stdout.flush()
            os._exit(0)
        os.wait()
    if epoch == 5:
        print("." * 20000)


if WAY == "tee":
    sys.stdout = Tee(open("copy.txt", "w"), real)  # noqa: SIM115
elif WAY == "rewrapped":
    sys.stdout = io.TextIOWrapper(real.buffer, encoding="utf-8")
elif WAY == "logging":
    logging.basicConfig(stream=sys.stdout)

kept = []
for epoch in range(1, 9):
    announce(epoch)
    kept.append(bytearray(b"x") * (1 << 20))  # leak
    distract(epoch)
    os.write(1, b"not buffered\n")

print(type(real), vars(real), real is sys.__stdout__, type(real.write), real.write.__doc__)
try:
    real.write(b"no text")
except TypeError:
    print(traceback.format_exc())
