"""The jobs that the tests of the views record."""

import sys

from support import leaks, native
from support.product import PROGRAMS, ROOT, line_of, record
from support.sharing import once_per_run

JOB = PROGRAMS / "views/job.py"
COMMAND = [sys.executable, JOB]
ENV = {"PYTHONPATH": ROOT / "python"}
LARGE = "{}:{}".format(*line_of(JOB, "large"))
SMALL = "{}:{}".format(*line_of(JOB, "small"))
RANKS = PROGRAMS / "views/ranks.c"
SMALL_LEAKS = 250
# It keeps 4 MiB in each of 12 epochs of a second, beside 100 MiB that no line explains, and is killed.
STORED_TRACE = ROOT / "tests/data/trace-v1.bin"


@once_per_run
def job_recording(folder):
    return record(folder, COMMAND, env=ENV)


@once_per_run
def rank_traces(folder):
    """Four ranks, of which 1 and 3 leak, with more findings than a page lists."""
    lines = (f"kept = calloc(1, {100 + line});\n" for line in range(SMALL_LEAKS))
    (folder / "small_leaks.h").write_text("".join(lines))
    program = native.build(RANKS, folder, f"-I{folder}")
    return [record(folder, [program], ["--exact"], f"{n}.bin", env={"RANK": n}).trace for n in range(4)]


@once_per_run
def sized_trace(folder, *args):
    return leaks.sized_trace(folder, *args)
