"""Does each word that it reads and then echoes it, and sleeps in between."""

import os
import select
import signal
import sys
import time
from contextlib import suppress

noticed, extras = [], []
signal.signal(signal.SIGCHLD, lambda *_: noticed.append("SIGCHLD"))
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=lambda: noticed.append("fork"))


class Service:
    def __init__(self):
        self.rows = []

    def grow(self):
        for _ in range(20):
            self.rows.append(b"x" * (200_000 + len(self.rows)))  # rows

    def dawdle(self):
        """Makes a scan take for ever."""
        sys.path.insert(0, os.getcwd())
        import awkward

        extras.append(awkward.box(0, None, "dawdle"))

    def work(self):
        """Allocates until there is another word, and looks for children all the while."""
        while not select.select([0], [], [], 0.002)[0]:
            bytearray(40 << 20 if int(time.monotonic() * 500) % 20 == 0 else 1 << 20)
            with suppress(ChildProcessError):
                noticed.append(os.waitpid(-1, os.WNOHANG))

    def leak(self):
        while not select.select([0], [], [], 0.5)[0]:
            self.grow()

    def serve(self):
        for line in iter(lambda: os.read(0, 100).decode(), ""):
            if line.strip() in ("work", "leak"):
                print(line, end="", flush=True)
                getattr(self, line.strip())()
            else:
                getattr(self, line.strip())()
                print(line, end="", flush=True)


print("ready", flush=True)
Service().serve()
print("done", flush=True)
sys.exit(str(noticed) if noticed else 7)
