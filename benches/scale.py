"""Costs other than slow-down: short children, idle hosts, long runs, many ranks, and ten times the load."""

from __future__ import annotations

import re
import shutil
import subprocess
import time
from pathlib import Path

from measure import BUILD, ENV, LEAKSCAN, MIB, ROOT, header, measure, processor_seconds, row, spread
from overhead import churn, script


def compile_load(folder: Path) -> str:
    source = ROOT / "benches/workloads/load.c"
    subprocess.run(
        ["cc", "-O2", "-g", "-pthread", f"-I{ROOT}/shim/include", source, "-o", folder / "load", "-ldl"],
        check=True,
    )
    return str(folder / "load")


def short_children(load: str, folder: Path) -> None:
    count, added = 200, []
    for _ in range(9):
        plain, under = (
            measure([*prefix, load, "children", str(count)], folder) for prefix in ([], [LEAKSCAN, "run"])
        )
        added.append((under.loop_seconds - plain.loop_seconds) / count * 1000)
    row("Added to `fork` and `exec` of `/bin/true`", spread(added, " ms"))


def idle_host(folder: Path) -> None:
    code, seconds = "import torch; print(flush=True); input()", 15
    argv = [LEAKSCAN, "run", script("torch_train")[0], "-c", code]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        argv, cwd=folder, env=ENV, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
    ) as run:
        assert run.stdout
        run.stdout.readline()
        time.sleep(2)
        before = processor_seconds(run.pid)
        time.sleep(seconds)
        row(
            "Collector of an idle PyTorch process",
            f"{(processor_seconds(run.pid) - before) / seconds:.2%} of a core",
        )
        run.communicate(b"\n")


def long_and_wide_runs(folder: Path) -> None:
    def report(what: str, *traces: str) -> None:
        size = sum((folder / trace).stat().st_size for trace in traces)
        done = measure([LEAKSCAN, "report", *traces], folder)
        row(what, f"{size / 1e6:.0f} MB; report in {done.seconds:.1f} s and {done.own_peak / MIB:.0f} MiB")

    measure([LEAKSCAN, "run", "-o", "torch.bin", *script("torch_train")], folder)
    measure([str(BUILD / "simulate"), "torch.bin", "long.bin", "stretch", "72", "16", "1000"], folder)
    report("Simulated 3 days, 16 workers, 1,000 epochs", "long.bin")
    ranks = [f"rank.{rank}.bin" for rank in range(256)]
    for rank, name in enumerate(ranks):
        measure([str(BUILD / "simulate"), "torch.bin", name, "rank", str(rank)], folder)
    report("256 ranks of `torch_train.py`", *ranks)


def ten_times(load: str, folder: Path) -> None:
    header("With `--exact`", "Amounts", "Recording, s", "Report, s", "Collector, MiB")
    bases = {"events": 5_000_000, "blocks": 500_000, "stacks": 20_000, "threads": 2000, "epochs": 200_000}
    for kind, base in bases.items():
        recordings, reports = [], []
        for amount in (base, 10 * base):
            command = churn(folder, 1, amount) if kind == "events" else [load, kind, str(amount)]
            recordings.append(measure([LEAKSCAN, "run", "--exact", *command], folder))
            reports.append(measure([LEAKSCAN, "report", "trace.bin"], folder))
        row(
            kind,
            f"{base:,} → {10 * base:,}",
            " → ".join(f"{done.seconds:.2f}" for done in recordings),
            " → ".join(f"{done.seconds:.2f}" for done in reports),
            " → ".join(f"{done.own_peak / MIB:.0f}" for done in recordings),
        )


def fast_path(folder: Path) -> None:
    """Callgrind's count for a further million pairs, which leaves out start-up and the burst."""
    if not shutil.which("valgrind"):
        row("Instructions for a `malloc` and `free`", "install valgrind")
        return

    def per_pair(*prefix: str) -> float:
        callgrind = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null"]
        runs = [
            measure([*prefix, *callgrind, *churn(folder, 1, pairs)], folder)
            for pairs in (1_000_000, 2_000_000)
        ]
        first, second = (int(re.findall(r"Collected : (\d+)", run.output)[-1]) for run in runs)
        return (second - first) / 1e6

    added = per_pair(LEAKSCAN, "run", "--sample", "512k") - per_pair()
    row("Instructions added to a `malloc` and `free` in churn.c, sampling at 512 KiB", f"{added:.1f}")


def run(folder: Path) -> None:
    load = compile_load(folder)
    header("What", "Cost")
    short_children(load, folder)
    fast_path(folder)
    idle_host(folder)
    long_and_wide_runs(folder)
    ten_times(load, folder)
