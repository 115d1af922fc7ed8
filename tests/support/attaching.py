"""Jobs that were started without leakscan, and `leakscan attach` on them."""

import os
import random
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from support.jobs import wait_until
from support.native import build_once
from support.product import LEAKSCAN, PROGRAMS, leakscan, report, user_env

SOURCES = PROGRAMS / "attach"
WAITS = ["reading", "polling", "epolling", "sleeping", "receiving", "semaphore", "signalled", "messages"]
WORK = ["registers", "allocating", "forking", "loading"]


def start(argv, env=None, **options):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    return subprocess.Popen([str(word) for word in argv], env=user_env(env), text=True, **pipes)


class RunningJob:
    """It prints "ready", answers each word that it is sent, and ends with "done"."""

    def __init__(self, argv, **options):
        self.errors = tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = start(argv, stderr=self.errors, **options)
        self.pid = self.process.pid
        assert self.process.stdout.readline() == "ready\n", self.read_errors()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def read_errors(self):
        self.errors.seek(0)
        return self.errors.read()

    def ask(self, word):
        self.process.stdin.write(f"{word}\n")
        self.process.stdin.flush()
        return self.process.stdout.readline().strip()

    def do(self, word):
        assert self.ask(word) == str(word), self.read_errors()

    def finish(self, by_signal=False):
        """Checks that it ends normally, and that leakscan has added nothing to its output."""
        self.process.terminate() if by_signal else self.process.stdin.close()
        assert (self.process.stdout.read(), self.process.wait(120)) == ("done\n", 0), self.read_errors()
        assert "leakscan" not in self.read_errors()


def has_run_page(pid):
    return "/memfd:leakscan" in Path(f"/proc/{pid}/maps").read_text()


class Attachment:
    """`leakscan attach`, from the moment that it says that it is recording."""

    def __init__(self, pid, trace, *flags, program=(LEAKSCAN,), **options):
        self.trace = trace
        self.process = start([*program, "attach", pid, "-o", trace, *flags], **options)
        first = self.process.stderr.readline()
        assert f"recording process {pid}" in first, first

    def wait(self):
        self.verdict, errors = self.process.communicate(timeout=120)
        assert (self.process.returncode, errors) == (0, "")
        self.report = report(self.trace)


@contextmanager
def attached(pid, trace, *flags, **options):
    """Ends with Ctrl-C."""
    attachment = Attachment(pid, trace, *flags, **options)
    try:
        yield attachment
    finally:
        attachment.process.send_signal(signal.SIGINT)
    attachment.wait()


# Each of these could deadlock a thread that loads a library, or break a child's loader.
RISKS = [["identities", "reading", "allocating"], ["holding", "listing"], ["forking", "reading"]]


def start_busy(kinds):
    plugin = build_once(PROGRAMS / "hosts/plugin.c", "-shared", "-fPIC")
    env = {} if "loading" in kinds else {"CHILD_LOADS": 1}
    return RunningJob([build_once(SOURCES / "busy.c", "-march=native", "-lm"), *kinds, plugin], env=env)


def attach_briefly(job, folder):
    trace = folder / "brief.bin"
    done = leakscan("attach", job.pid, "-o", trace, "--duration", "0.02s", status=None)
    assert job.process.poll() is None, job.process.stdout.read() + job.read_errors()
    assert done.returncode == 0 and len(done.stderr.splitlines()) == 1, done.stderr
    assert not has_run_page(job.pid)
    trace.unlink()


def is_in_stub(pid):
    """The stub blocks the signals that have handlers, as SIGTERM has in a busy host."""
    statuses = [(thread / "status").read_text() for thread in Path(f"/proc/{pid}/task").iterdir()]
    return any(int(text.split("SigBlk:")[1].split()[0], 16) >> (signal.SIGTERM - 1) & 1 for text in statuses)


def kill_while_attaching(job, folder, seed):
    """Kills leakscan at a random one of its waits. Says whether a thread then had to restore itself."""
    process = start([LEAKSCAN, "attach", job.pid, "-o", os.devnull, "--duration", "0.005s"], cwd=folder)
    status, waits = Path(f"/proc/{process.pid}/status"), random.Random(seed).randrange(40)
    while process.poll() is None:
        if int(status.read_text().split("\nvoluntary_ctxt_switches:")[1].split()[0]) >= waits:
            break
        time.sleep(0)
    process.kill()
    process.communicate()
    was_left = is_in_stub(job.pid)
    wait_until(lambda: job.process.poll() is not None or not is_in_stub(job.pid))
    assert job.process.poll() is None, job.process.stdout.read() + job.read_errors()
    return was_left
