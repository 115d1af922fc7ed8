"""What an attach must keep on aarch64, whose kernel restarts calls and restores threads in its own way."""

from pathlib import Path

import pytest
from support.attaching import RunningJob, attach_briefly, is_in_stub, kill_while_attaching, start
from support.jobs import wait_until
from support.native import build_once
from support.product import LEAKSCAN, PROGRAMS, leakscan

RESTART_SYSCALL = "128"
FEATURES = {"scalable": "sve", "streaming": "sme"}


def start_holding(mode):
    if mode in FEATURES and FEATURES[mode] not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this processor has no {FEATURES[mode].upper()}")
    return RunningJob([build_once(PROGRAMS / "aarch64/registers.c", "-mbranch-protection=standard"), mode])


def current_call(job):
    return Path(f"/proc/{job.pid}/syscall").read_text().split()[0]


@pytest.mark.parametrize("mode", ["counting", "scalable", "reading", "sleeping"])
def test_every_register_is_kept_even_if_leakscan_is_killed(tmp_path, mode):
    with start_holding(mode) as job:
        attach_briefly(job, tmp_path)
        assert any(kill_while_attaching(job, tmp_path, seed) for seed in range(500))
        if mode == "sleeping":
            # It has not begun its hour anew.
            wait_until(lambda: current_call(job) == RESTART_SYSCALL)
        elif mode == "reading":
            wait_until(lambda: current_call(job) != "running")
        job.finish(by_signal=True)


def test_a_signal_that_comes_during_the_call_still_ends_the_wait(tmp_path):
    with start_holding("reading") as job, start([LEAKSCAN, "attach", job.pid], cwd=tmp_path) as attaching:
        while not is_in_stub(job.pid):
            assert attaching.poll() is None
        job.process.terminate()
        try:
            assert job.process.wait(60) == 0
        finally:
            attaching.kill()


def test_a_thread_that_works_on_matrices_is_not_disturbed(tmp_path):
    """It leaves streaming mode for moments, in which an attach may succeed."""
    with start_holding("streaming") as job:
        done = leakscan("attach", job.pid, "--duration", "0.02s", cwd=tmp_path, status=None)
        assert done.returncode == 0 or "none of its threads" in done.stderr
        job.finish(by_signal=True)
