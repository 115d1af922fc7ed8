"""`leakscan holders`, looks that nobody asked for, and the copy of the job in which they are made."""

import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import native, pythons
from support.jobs import Job, has_ended, wait_until
from support.product import LEAKSCAN, PROGRAMS, leakscan, record, user_env

STEERED = PROGRAMS / "holders/steered.py"
ROWS = "Service.serve.<locals>.self.rows"


@contextmanager
def service(folder, python=sys.executable, bare=False, wrapper=()):
    program = folder / "service"
    program.write_text(f"#!/bin/sh\nunset LEAKSCAN_EXACT\nexec {python} {STEERED}\n")
    program.chmod(0o755)
    job = Job(program, folder, bare, wrapper=wrapper)
    try:
        yield job.do("grow")
    finally:
        job.process.stdin.close()
        job.process.wait()


def ask(job, **options):
    return " ".join(leakscan("holders", job.trace, **options).stdout.split())


def children_of(pid):
    return [int(child) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


@contextmanager
def endless_look(job):
    """Gives the waiting command, and the copy once it has begun to scan."""
    native.build_extension(PROGRAMS / "holders/awkward.c", job.trace.parent, sys.executable)
    host = job.do("dawdle", "work").host()
    argv = [LEAKSCAN, "holders", job.trace]
    with subprocess.Popen(
        argv, env=user_env(), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as it:
        wait_until(lambda: children_of(host))
        [copy] = children_of(host)
        wait_until(lambda: Path(f"/proc/{copy}/comm").read_text() == "leakscan-copy\n")
        yield it, copy


def machine_with(unshare, folder, free_mib):
    """A wrapper under which the machine seems to have 8 GiB. Calling this again changes what is free."""
    meminfo = folder / "meminfo"
    with os.fdopen(os.open(meminfo, os.O_WRONLY | os.O_CREAT), "w") as file:
        file.write(f"MemTotal: {8 << 20} kB\nMemAvailable: {free_mib << 10:9} kB\n")
    return [*unshare, "--mount", "sh", "-c", f'mount --bind {meminfo} /proc/meminfo && exec "$@"', "-"]


@pytest.mark.parametrize("version", ["3.6", "3.11", "3.14t"])
def test_a_sleeping_job_is_read_without_waking_it(tmp_path, version):
    with service(tmp_path, pythons.interpreter(version)) as job:
        first = ask(job)
        assert "without pausing it" in first and f"{ROWS} list of 20 bytes" in first
        assert re.search(f"{ROWS} list of 40 bytes.* its length was 20", ask(job.do("grow")))
        job.finish()


@pytest.mark.parametrize(("version", "bare"), [("3.11", True), ("3.13", False)])
def test_a_working_job_is_copied_and_sees_no_child(tmp_path, version, bare):
    with service(tmp_path, pythons.interpreter(version), bare) as job:
        answer = ask(job.do("work"))
        assert "which paused for" in answer and f"{ROWS} list of 20 bytes" in answer
        wait_until(lambda: not children_of(job.host()))
        job.finish()


def test_the_copy_holds_nothing_open_and_its_death_is_harmless(tmp_path):
    with service(tmp_path) as job:
        with endless_look(job) as (command, copy):
            assert Path(f"/proc/{copy}/oom_score_adj").read_text() == "1000\n"
            assert all("/proc/" in os.readlink(file) for file in Path(f"/proc/{copy}/fd").iterdir())
            os.kill(copy, signal.SIGKILL)
            assert "crashed or was killed" in " ".join(command.stdout.read().split())
            assert command.wait() == 3
        job.do("grow").finish()
        found = job.report()
        assert found["complete"] and len({process["pid"] for process in found["processes"]}) == 1


@pytest.mark.parametrize("victim", ["host", "collector"])
def test_the_copy_ends_with_the_job(tmp_path, victim):
    with service(tmp_path, bare=True) as job:
        pid = getattr(job, victim)()
        with endless_look(job) as (command, copy):
            os.kill(pid, signal.SIGKILL)
            wait_until(lambda: has_ended(copy))
            assert command.wait() in (2, 3)


def test_near_the_limit_a_look_is_declined_or_stopped(tmp_path, unshare):
    with service(tmp_path, wrapper=machine_with(unshare, tmp_path, 100)) as job:
        assert re.search("Did not look .* within 100 MiB of its memory limit of 8192 MiB", ask(job, status=3))
        machine_with(unshare, tmp_path, 4000)
        with endless_look(job) as (command, copy):
            machine_with(unshare, tmp_path, 200)
            assert "came within 200 MiB of its memory limit" in " ".join(command.stdout.read().split())
            wait_until(lambda: has_ended(copy))
        job.finish()


def test_plain_growth_gets_a_look_without_the_flag(tmp_path):
    def holders():
        return [finding["holder"] for finding in job.report()["findings"] if finding["holder"]]

    with service(tmp_path) as job:
        job.do("leak")
        wait_until(lambda: time.sleep(2) or holders())
        os.kill(job.host(), signal.SIGKILL)
    assert (
        holders()[0]["path"].endswith("self.rows") and "--holders" not in leakscan("report", job.trace).stdout
    )


def test_a_job_that_has_ended_cannot_be_asked(tmp_path):
    trace = record(tmp_path, ["true"]).trace
    assert "the job has ended" in leakscan("holders", trace, status=2).stderr
    assert "check the name" in leakscan("holders", tmp_path / "absent.bin", status=2).stderr
