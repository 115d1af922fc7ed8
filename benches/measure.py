"""Runs one command and measures it."""

from __future__ import annotations

import os
import re
import statistics
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")).resolve() / "release"
LEAKSCAN = str(BUILD / "leakscan")
MIB = 1 << 20
# A user's shell buffers output and caches bytecode.
DROPPED = ("PYTHONUNBUFFERED", "PYTHONDONTWRITEBYTECODE", "PYTHONPATH", "LEAKSCAN_")
ENV = {name: value for name, value in os.environ.items() if not name.startswith(DROPPED)}


@dataclass
class Measurement:
    seconds: float
    # Of the process and of all that it waited for, so with a profiler's own processes.
    cpu_seconds: float
    output: str
    # When each epoch was announced, and last when the loop was over.
    epoch_times: list[float]
    # Peak resident bytes of the process that was started, and of its largest child.
    own_peak: int
    child_peak: int
    # The same two without file pages, which the kernel can drop. Sampled, so they miss brief peaks.
    own_kept: int
    child_kept: int

    @property
    def loop_seconds(self) -> float:
        return float(re.findall(r"loop_seconds=([\d.]+)", self.output)[-1])

    @property
    def epoch_seconds(self) -> list[float]:
        """The loop's time in parts. The first is all that the later epochs leave."""
        later = [end - start for start, end in pairwise(self.epoch_times[1:])]
        return [self.loop_seconds - sum(later), *later]


def proc_text(pid: int, name: str) -> str:
    try:
        return Path(f"/proc/{pid}/{name}").read_text()
    except OSError:
        return ""


def processor_seconds(pid: int) -> float:
    threads = [thread.name for thread in Path(f"/proc/{pid}/task").iterdir()]
    return sum(int(proc_text(pid, f"task/{thread}/schedstat").split()[0]) for thread in threads) / 1e9


def peak_and_kept(pid: int) -> tuple[int, int]:
    sizes = {name: int(kib) << 10 for name, kib in re.findall(r"(\w+):\s*(\d+) kB", proc_text(pid, "status"))}
    return sizes.get("VmHWM", 0), sizes.get("RssAnon", 0) + sizes.get("RssShmem", 0)


def measure(argv: Sequence[str], folder: Path, env: Mapping[str, str] | None = None) -> Measurement:
    peaks, done = [0, 0, 0, 0], threading.Event()

    def watch(pid: int) -> None:
        while not done.wait(0.05):
            children = proc_text(pid, f"task/{pid}/children").split()
            for is_child, watched in [(0, pid), *((1, int(child)) for child in children)]:
                for index, size in zip((is_child, 2 + is_child), peak_and_kept(watched)):
                    peaks[index] = max(peaks[index], size)

    started, lines, epoch_times = time.perf_counter(), [], []
    with subprocess.Popen(
        argv,
        cwd=folder,
        env={**ENV, **(env or {})},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        threading.Thread(target=watch, args=(process.pid,)).start()
        for line in process.stdout or ():
            lines.append(line)
            if re.match(r"Epoch \d+/|loop_seconds=", line):
                epoch_times.append(time.perf_counter())
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = status = os.waitstatus_to_exitcode(status)
    seconds, output = time.perf_counter() - started, "".join(lines)
    done.set()
    if status:
        raise SystemExit(f"{' '.join(argv)} ended with {status}:\n{output[-2000:]}")
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, output, epoch_times, *peaks)


def spread(values: Sequence[float], unit: str = "") -> str:
    """The median, and the quartiles around it."""
    if len(values) < 2:
        return f"{values[0]:.2f}{unit}"
    low, middle, high = statistics.quantiles(values, n=4, method="inclusive")
    return f"{middle:.2f}{unit} ({low:.2f}–{high:.2f})"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*cells: str) -> None:
    print()
    row(*cells)
    print("|---" * len(cells) + "|")
