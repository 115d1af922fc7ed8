"""Attaches to busy hosts and detaches again, 500 times each."""

import os

import pytest
from support import pythons
from support.attaching import (
    RISKS,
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


@pytest.mark.parametrize("kinds", [*([kind] for kind in WORK + WAITS), *RISKS], ids="-".join)
def test_fresh_processes(tmp_path, kinds):
    """Only the first attach loads the shim."""
    for _ in range(TIMES // 20):
        with start_busy(kinds) as job:
            for _ in range(2):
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
