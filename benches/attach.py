"""What `leakscan attach` costs a job: its pauses, and its speed beside a twin that is left alone."""

from __future__ import annotations

import signal
import subprocess
from collections.abc import Sequence
from pathlib import Path

from measure import ENV, LEAKSCAN, header, row, spread
from overhead import SOURCES, script

JOBS, PAIRS = 5, 10
TURN_SECONDS, PAUSE_SECONDS = 0.1, 2.0


class Job:
    def __init__(self, command: Sequence[str]) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(command, env=ENV, stdin=pipe, stdout=pipe, text=True)
        self.work(TURN_SECONDS)
        self.answer()

    def work(self, seconds: float) -> None:
        print(seconds, file=self.process.stdin, flush=True)

    def answer(self) -> tuple[int, float]:
        """Its rounds, and the longest in milliseconds."""
        assert self.process.stdout
        rounds, longest = self.process.stdout.readline().split()
        return int(rounds), 1000 * float(longest)


def slow_downs(job: Job, twin: Job) -> list[float]:
    def rounds(which: Job) -> int:
        which.work(TURN_SECONDS)
        return which.answer()[0]

    return [rounds(twin) / rounds(job) for _ in range(PAIRS)]


def attach_once(command: Sequence[str], folder: Path) -> tuple[float, float, list[float], list[float]]:
    """The pauses to attach and to detach, and the slow-downs while attached and afterwards."""
    job, twin = Job(command), Job(command)
    job.work(PAUSE_SECONDS)
    argv = [LEAKSCAN, "attach", str(job.process.pid), "-o", str(folder / "attach.bin")]
    with subprocess.Popen(argv, env=ENV, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as leakscan:
        attaching, during = job.answer()[1], slow_downs(job, twin)
        job.work(PAUSE_SECONDS)
        leakscan.send_signal(signal.SIGINT)
    assert leakscan.returncode == 0
    detaching, after = job.answer()[1], slow_downs(job, twin)
    for each in (job, twin):
        each.process.communicate()
    return attaching, detaching, during, after


def run(folder: Path) -> None:
    subprocess.run(["cc", "-O2", SOURCES / "rounds.c", "-o", folder / "rounds"], check=True)
    python = [script("torch_train")[0], str(SOURCES / "rounds.py")]
    commands = {"C": [str(folder / "rounds")], "Python": python, "Python with PyTorch": [*python, "torch"]}
    header("Job", "Pause to attach, ms", "Pause to detach, ms", "While attached", "Afterwards")
    for name, command in commands.items():
        attaching, detaching, during, after = zip(*(attach_once(command, folder) for _ in range(JOBS)))
        pauses = (f"{min(times):.0f} to {max(times):.0f}" for times in (attaching, detaching))
        row(name, *pauses, *(spread([it for job in ratios for it in job], "x") for ratios in (during, after)))
