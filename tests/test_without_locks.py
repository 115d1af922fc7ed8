"""Cluster file systems often have no `flock`, or keep a lock to the machine that took it."""

import subprocess

import pytest
from support.jobs import Job, build_steered
from support.native import build_once
from support.product import LEAKSCAN, PROGRAMS, execute, user_env
from support.suites import UNSHARE

EPOCHS = ["epoch"] * 6
ON_ANOTHER_MACHINE = [*UNSHARE, "--uts", "sh", "-c", 'hostname another-node && exec "$@"', "-"]


def without(call):
    return [build_once(PROGRAMS / "platforms/without_call.c"), call]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_steered(tmp_path_factory.mktemp("steered"))


# With `fstatfs` gone, the file system is not known to be local, and the job's lock is not seen.
@pytest.mark.parametrize("missing", ["flock", "fstatfs"], ids=["no-locks", "locks-for-one-machine"])
def test_watch_follows_a_job_on_another_machine_to_its_end(program, tmp_path, missing):
    job = Job(program, tmp_path, bare=False, wrapper=[*ON_ANOTHER_MACHINE, *without("flock")]).do(*EPOCHS)
    command = [*without(missing), LEAKSCAN, "watch", job.trace]
    with subprocess.Popen(command, env=user_env(), stdout=subprocess.PIPE, text=True) as watch:
        first = watch.stdout.readline()
        job.do(*EPOCHS).finish()
        rest = " ".join(watch.stdout.read().split())
    assert watch.returncode == 0 and "epoch 6" in first
    assert "12 epochs" in rest and "not closed" not in rest


def test_a_running_jobs_trace_is_known_and_keeps_its_name(program, tmp_path):
    first = Job(program, tmp_path, bare=False, wrapper=without("flock")).do(*EPOCHS)
    assert "still running" in execute([*without("flock"), LEAKSCAN, "report", first.trace]).stdout
    [message] = Job(program, tmp_path, bare=False, wrapper=without("flock")).do(*EPOCHS * 2).finish()
    assert "still being written" in message
    assert first.finish() == []
    assert first.report()["epochs"]["count"] == len(EPOCHS)


def test_watch_does_not_wait_for_a_trace_that_was_cut_long_ago(tmp_path):
    whole = (PROGRAMS.parent / "data/recorded-v1.bin").read_bytes()
    (tmp_path / "cut.bin").write_bytes(whole[:-1])
    said = execute([*without("flock"), LEAKSCAN, "watch", tmp_path / "cut.bin"]).stdout
    assert "not closed" in " ".join(said.split())
