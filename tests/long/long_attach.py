"""Attaches to busy hosts and detaches again, 500 times each."""

import os

import pytest
from support import pythons
from support.attaching import (
    SOURCES,
    WAITS,
    WORK,
    RunningJob,
    attach_briefly,
    kill_while_attaching,
    start_busy,
)

TIMES = int(os.environ.get("TORTURE_TIMES", "500"))


@pytest.mark.parametrize(
    "kinds", [WORK, WAITS, ["loading", *WORK[:3], *WAITS]], ids=["working", "waiting", "both"]
)
def test_threads(tmp_path, kinds):
    with start_busy(kinds) as job:
        for _ in range(TIMES):
            attach_briefly(job, tmp_path)
        job.finish(by_signal=True)


@pytest.mark.parametrize("kind", WORK + WAITS)
def test_the_only_thread(tmp_path, kind):
    """A fresh process every ten times, since only the first attach loads the shim."""
    for _ in range(TIMES // 100):
        with start_busy([kind]) as job:
            for _ in range(10):
                attach_briefly(job, tmp_path)
            job.finish(by_signal=True)


@pytest.mark.parametrize("workers", ["--persistent", "--new"])
def test_pytorch_with_workers(tmp_path, workers):
    with RunningJob([pythons.frameworks(), SOURCES / "training.py", workers]) as job:
        job.do("on")
        for _ in range(TIMES // 2):
            attach_briefly(job, tmp_path)
        job.finish(by_signal=True)


@pytest.mark.parametrize("kinds", [["registers"], ["sleeping"], ["signalled"], WORK], ids="-".join)
def test_leakscan_is_killed(tmp_path, kinds):
    for first in range(0, TIMES // 4, 5):
        with start_busy(kinds) as job:
            for seed in range(first, first + 5):
                kill_while_attaching(job, tmp_path, seed)
            attach_briefly(job, tmp_path)
            job.finish(by_signal=True)
