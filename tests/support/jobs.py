"""A recorded job that a test steers while it runs."""

import os
import random
import signal
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from support.native import build
from support.product import LEAKSCAN, PROGRAMS, SHIM, report, user_env

STATUS = 7


def build_steered(folder):
    return build(PROGRAMS / "faults/steered.c", folder)


def pid_with_file_open(trace):
    """The pid of the one process that has the trace open."""
    pids = set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            for descriptor in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    if os.readlink(f"/proc/{pid}/fd/{descriptor}") == str(trace):
                        pids.add(int(pid))
    [pid] = pids
    return pid


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def has_ended(pid):
    try:
        status = Path(f"/proc/{pid}/status").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True
    return "State:\tZ" in status and "Threads:\t1\n" in status


def stop(pid):
    os.kill(pid, signal.SIGSTOP)
    threads = list(Path(f"/proc/{pid}/task").iterdir())
    wait_until(lambda: all("State:\tT" in (thread / "status").read_text() for thread in threads))


class Job:
    """The steered program in exact mode, under a bare preload or `leakscan run`."""

    def __init__(self, program, folder, bare, output="trace.bin", wrapper=()):
        self.bare, self.trace = bare, Path(folder) / output
        start = ["env", f"LD_PRELOAD={SHIM}"] if bare else [LEAKSCAN, "run"]
        self.process = subprocess.Popen(
            [*wrapper, *start, program],
            cwd=folder,
            env=user_env({"LEAKSCAN_EXACT": 1, "LEAKSCAN_OUTPUT": output}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            errors="replace",
        )
        assert self.process.stdout.readline() == "ready\n", self.process.communicate()

    def send(self, word):
        self.process.stdin.write(f"{word}\n")
        self.process.stdin.flush()

    def do(self, *words):
        for word in words:
            self.send(word)
            assert self.process.stdout.readline() == f"{word}\n", self.process.communicate()
        return self

    def collector(self):
        return pid_with_file_open(self.trace)

    def host(self):
        pid = self.process.pid
        return pid if self.bare else int(Path(f"/proc/{pid}/task/{pid}/children").read_text())

    @contextmanager
    def collector_stopped(self):
        collector = self.collector()
        stop(collector)
        try:
            yield
        finally:
            os.kill(collector, signal.SIGCONT)

    def end_host(self):
        """Lets the host finish, and checks that it does."""
        self.process.stdin.close()
        assert self.process.stdout.readline() == "done\n"

    def finish(self, status=STATUS):
        """Ends the job, and gives what leakscan told the user besides the verdict."""
        if not self.process.stdin.closed:
            self.end_host()
        errors = self.process.stderr.read()
        assert self.process.wait() == status, errors
        messages = [line for line in errors.splitlines() if line.startswith("leakscan: ")]
        return [
            line for line in messages if "incomplete" in line or "not tracing" in line or "run goes" in line
        ]

    def report(self, *flags):
        return report(self.trace, *flags)


def kill_both_at_random(program, folder, seed):
    """Kills host and collector at once. Every epoch that the host had begun must be in the trace."""
    draw = random.Random(seed)
    job = Job(program, folder, bare=seed % 2 == 0)
    pids = [job.host(), job.collector()]
    draw.shuffle(pids)
    job.send("race")
    begun = [job.process.stdout.readline() for _ in range(draw.randrange(50))]
    time.sleep(draw.random() / 200)
    # Neither may see the other die.
    for pid in pids:
        stop(pid)
    for pid in pids:
        os.kill(pid, signal.SIGKILL)
    begun = sum(line.strip().isdigit() for line in begun + job.process.stdout.readlines())
    job.process.communicate()
    wait_until(lambda: all(map(has_ended, pids)))
    found = job.report("--all")
    assert not found["complete"] and "damaged" not in [notice["kind"] for notice in found["notices"]]
    recorded = found["epochs"]["count"] if found["epochs"]["source"] == "api" else 0
    assert begun <= recorded <= begun + 1
    # The block of the last epoch is in the slice that was lost.
    blocks = sum(e["blocks"] for e in found["survivors"] if (e["blame"] or {}).get("function") == "epoch")
    assert begun - 1 <= blocks <= begun + 1
