"""The slow-down of each workload under each profiler, from interleaved pairs of runs."""

from __future__ import annotations

import json
import statistics
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from measure import LEAKSCAN, MIB, ROOT, Measurement, header, measure, row, spread
from profilers import PROFILERS, Profiler
from support import pythons

SOURCES = ROOT / "benches/workloads"


def churn(folder: Path, threads: int, pairs: int = 20_000_000) -> list[str]:
    subprocess.run(["cc", "-O2", "-g", "-pthread", SOURCES / "churn.c", "-o", folder / "churn"], check=True)
    return [str(folder / "churn"), str(threads), str(pairs)]


def script(name: str) -> list[str]:
    # Each framework alone: Keras would import PyTorch if it found it.
    wanted = {
        "objects": (),
        "torch_train": ("torch", "numpy"),
        "keras_train": ("keras", "tensorflow", "numpy"),
        "trainer": ("torch", "numpy", "transformers", "accelerate"),
    }
    packages = [package for package in pythons.FRAMEWORKS if package.startswith(wanted[name])]
    return [str(pythons.environment("memray", *packages)), str(SOURCES / f"{name}.py")]


WORKLOADS: dict[str, Callable[[Path], list[str]]] = {
    "churn-1": lambda folder: churn(folder, 1),
    "churn-2": lambda folder: churn(folder, 2),
    "churn-500": lambda folder: churn(folder, 500, 30_000),
    "objects": lambda _: script("objects"),
    "torch": lambda _: script("torch_train"),
    "keras": lambda _: script("keras_train"),
    "trainer": lambda _: script("trainer"),
}


@dataclass
class Results:
    pairs: list[tuple[Measurement, Measurement]] = field(default_factory=list)
    trace_bytes: int = 0
    report_seconds: float | None = None


def profile(profiler: Profiler, command: Sequence[str], results: Results) -> Measurement:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        measured = measure(profiler.record(command), folder, profiler.env)
        traces = sorted(folder.glob("trace*"))
        results.trace_bytes = sum(trace.stat().st_size for trace in traces)
        if profiler.prefix[:1] == [LEAKSCAN]:
            report = subprocess.check_output([LEAKSCAN, "report", traces[0], "--format", "json"])
            if not json.loads(report)["complete"]:
                raise SystemExit(
                    f"the trace of {' '.join(command)} is incomplete, so its time does not count"
                )
        if profiler.reader and results.report_seconds is None:
            results.report_seconds = measure(
                [*profiler.wrap(command, profiler.reader), str(traces[0])], folder
            ).seconds
        return measured


def undisturbed_seconds(runs: Sequence[Measurement]) -> float:
    """Takes each epoch at its lower quartile, since other work and TensorFlow's sleeps only add time."""
    return sum(sorted(times)[len(times) // 4] for times in zip(*(run.epoch_seconds for run in runs)))


def show(workload: str, name: str, results: Results) -> None:
    def median_mib(values: Sequence[int]) -> str:
        return f"{statistics.median(values) / MIB:.0f}"

    pairs, has_collector = results.pairs, name.startswith("leakscan")
    host_peaks = [
        (under.child_peak if has_collector else under.own_peak) - plain.own_peak for plain, under in pairs
    ]
    host_kept = [
        (under.child_kept if has_collector else under.own_kept) - plain.own_kept for plain, under in pairs
    ]
    quiet_plain, quiet_under = map(undisturbed_seconds, zip(*pairs))
    row(
        workload,
        name,
        len(pairs),
        spread([under.loop_seconds / plain.loop_seconds for plain, under in pairs], "x"),
        f"{quiet_under / quiet_plain:.2f}x",
        spread([under.seconds / plain.seconds for plain, under in pairs], "x"),
        spread([under.cpu_seconds / plain.cpu_seconds for plain, under in pairs], "x"),
        f"{results.trace_bytes / 1e6:.2f}",
        "" if results.report_seconds is None else f"{results.report_seconds:.2f}",
        # heaptrack's host cannot be told from its helpers, which are children of the same script.
        "" if name == "heaptrack" else f"{median_mib(host_peaks)} ({median_mib(host_kept)})",
        median_mib([under.own_peak for _, under in pairs]) if has_collector else "",
    )


def run(
    workloads: Sequence[str], profilers: Sequence[str], pairs: int, peer_pairs: int, folder: Path
) -> None:
    for name in profilers:
        if PROFILERS[name].missing:
            print(f"Leaving out {name}: {PROFILERS[name].missing}.")
    columns = (
        "Pairs",
        "Loop",
        "Undisturbed",
        "Whole run",
        "CPU time",
        "Trace, MB",
        "Report, s",
        "Host adds, MiB",
        "Collector, MiB",
    )
    header("Workload", "Profiler", *columns)
    for workload in workloads:
        command = WORKLOADS[workload](folder)
        measure(command, folder)  # Fills the caches.
        for name in profilers:
            profiler, results = PROFILERS[name], Results()
            if profiler.missing or (profiler.inside_python and not command[-1].endswith(".py")):
                continue
            for turn in range(pairs if name.startswith("leakscan") else peer_pairs):
                # Alternating the order cancels a drift in the machine's speed.
                before = measure(command, folder) if turn % 2 else None
                under = profile(profiler, command, results)
                results.pairs.append((before or measure(command, folder), under))
            show(workload, name, results)
