"""What an update of `leakscan watch` costs, at several ages of one simulated job."""

from __future__ import annotations

import fcntl
import json
import resource
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from measure import BUILD, ENV, LEAKSCAN, MIB, header, measure, processor_seconds, row
from overhead import script

HOURS = (1, 6, 24, 72, 720)
WORKERS, EPOCHS_AN_HOUR = 16, 14
# The trace is thinned once in so many slices, so the mean includes that.
UPDATES = 32
HEADER_BYTES = 16


def chunks_of(trace: Path) -> list[bytes]:
    """The file's header and its chunks. The simulator writes one for each slice, and one for the end."""
    content = trace.read_bytes()
    chunks, start = [content[:HEADER_BYTES]], HEADER_BYTES
    while start < len(content):
        end = start + HEADER_BYTES + int.from_bytes(content[start : start + 4], "little")
        chunks.append(content[start:end])
        start = end
    return chunks


def follow(trace: Path) -> tuple[float, float, float, int]:
    """Plays the trace's last slices to a watch, holding the lock as a collector does.

    Gives the processor time of the first update, the mean and the most of the others, and the last growth.
    """
    *chunks, _ = chunks_of(trace)
    with open(trace.with_suffix(".live"), "wb", buffering=0) as live:
        fcntl.flock(live, fcntl.LOCK_EX)
        live.write(b"".join(chunks[:-UPDATES]))
        argv = [LEAKSCAN, "watch", live.name, "--format", "json"]
        with subprocess.Popen(argv, env=ENV, stdout=subprocess.PIPE) as watch:
            assert watch.stdout
            totals = []
            for chunk in [b"", *chunks[-UPDATES:]]:
                live.write(chunk)
                update = json.loads(watch.stdout.readline())
                totals.append(processor_seconds(watch.pid))
            watch.terminate()
    assert update["running"] and update["verdict"] == "growing"
    costs = [after - before for before, after in zip(totals, totals[1:])]
    return totals[0], sum(costs) / UPDATES, max(costs), update["growth"]["bytes_per_epoch"]


def report(trace: Path) -> tuple[float, int]:
    """The processor time of a whole report, and its growth."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    printed = subprocess.check_output([LEAKSCAN, "report", trace, "--format", "json"], env=ENV)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, json.loads(printed)["growth"]["bytes_per_epoch"]


def run(folder: Path) -> None:
    measure([LEAKSCAN, "run", "-o", "seed.bin", *script("torch_train")], folder)
    traces = [folder / f"{hours}h.bin" for hours in HOURS]
    for hours, trace in zip(HOURS, traces):
        how = ["stretch", str(hours), str(WORKERS), str(hours * EPOCHS_AN_HOUR)]
        measure([str(BUILD / "simulate"), "seed.bin", trace.name, *how], folder)
    # A watch mostly pauses, so they can all run at once.
    with ThreadPoolExecutor(len(traces)) as pool:
        followed = list(pool.map(follow, traces))
    header("Age", "Update, ms", "Slowest, ms", "First, ms", "`report`, ms", "MiB/epoch: watch, report")
    for hours, trace, (first, mean, most, growth) in zip(HOURS, traces, followed):
        whole, wanted = report(trace)
        times = (f"{1000 * seconds:.0f}" for seconds in (mean, most, first, whole))
        row(f"{hours} h", *times, f"{growth / MIB:.1f}, {wanted / MIB:.1f}")
