"""How each profiler is run, and how its trace is read."""

from __future__ import annotations

import ctypes.util
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field

from measure import LEAKSCAN


@dataclass
class Profiler:
    # Goes before the command, or for `inside_python` between the interpreter and the script.
    prefix: list[str]
    # Goes before the trace's name. Each profiler writes files whose names begin with "trace".
    reader: list[str] | None
    inside_python: bool = False
    env: dict[str, str] = field(default_factory=dict)
    missing: str | None = None

    def wrap(self, command: Sequence[str], words: Sequence[str]) -> list[str]:
        return [command[0], *words] if self.inside_python else [*words]

    def record(self, command: Sequence[str]) -> list[str]:
        return [*self.wrap(command, self.prefix), *command[self.inside_python :]]


def leakscan(*flags: str) -> Profiler:
    return Profiler([LEAKSCAN, "run", *flags, "--"], [LEAKSCAN, "report"])


def memray(*flags: str) -> Profiler:
    reader = ["-m", "memray", "flamegraph", "--leaks", "-o", "report.html"]
    return Profiler(["-m", "memray", "run", "-q", "-o", "trace.bin", *flags], reader, inside_python=True)


JEMALLOC = ctypes.util.find_library("jemalloc")
PROFILERS = {
    "leakscan": leakscan(),
    # All the hooks, and next to no samples.
    "leakscan-floor": leakscan("--sample", "1GiB"),
    "leakscan-exact": leakscan("--exact"),
    "heaptrack": Profiler(
        ["heaptrack", "-o", "trace"],
        ["heaptrack_print"],
        missing=None if shutil.which("heaptrack") else "install heaptrack",
    ),
    "memray": memray(),
    "memray-full": memray("--native", "--trace-python-allocators"),
    # It also replaces the allocator, so its ratio can be below 1.
    "jemalloc": Profiler(
        [],
        None,
        env={"LD_PRELOAD": JEMALLOC or "", "MALLOC_CONF": "prof:true,prof_final:true,prof_prefix:trace"},
        missing=None if JEMALLOC else "install libjemalloc2",
    ),
}
