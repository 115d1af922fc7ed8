"""`leakscan attach` across users and containers, and what it says when it may not or cannot."""

import os
import shutil
import signal
from pathlib import Path

import pytest
from support.attaching import SOURCES, RunningJob, attached
from support.jobs import stop, wait_until
from support.native import build_once
from support.product import LEAKSCAN, SHIM, blamed, execute, leakscan, line_of, report

NOBODY = {"user": 65534, "group": 65534, "extra_groups": []}
REFUSING, STEERED = SOURCES / "refusing.c", SOURCES / "steered.cpp"


def check_refusal(job, folder, *words, program=(LEAKSCAN,), pid=None, **options):
    """The job has not been touched, and no trace has been written."""
    maps = Path(f"/proc/{job.pid}/maps")
    before, files, pid = maps.read_text(), set(folder.iterdir()), pid or job.pid
    message = execute([*program, "attach", pid], cwd=folder, status=2, **options).stderr
    assert message.startswith(f"leakscan: cannot attach to process {pid}: ")
    assert all(word in message for word in words), message
    assert (maps.read_text(), set(folder.iterdir())) == (before, files)


@pytest.mark.parametrize(
    ("state", "flags", "words"),
    [
        ("static", ["-static"], ["statically linked", "leakscan run"]),
        ("debugged", [], [f"process {os.getpid()} ", "debugging", "detach that first"]),
        ("filtered", [], ["seccomp filter", "leakscan run"]),
        ("in-handler", [], ["none of its threads", "attach again"]),
    ],
    ids=["static", "debugged", "filtered", "in-handler"],
)
def test_a_refusal_names_the_cause_and_the_remedy(tmp_path, state, flags, words):
    with RunningJob([build_once(REFUSING, *flags), state]) as job:
        check_refusal(job, tmp_path, *words)
        job.finish()


def test_a_stopped_process_stays_stopped(tmp_path):
    with RunningJob([build_once(REFUSING)]) as job:
        stop(job.pid)
        check_refusal(job, tmp_path, "stopped", "kill -CONT")
        job.process.send_signal(signal.SIGCONT)
        job.finish()


def test_a_job_that_is_being_recorded_is_refused_with_its_trace(tmp_path):
    with RunningJob([build_once(REFUSING)], env={"LD_PRELOAD": SHIM}, cwd=tmp_path) as job:
        check_refusal(job, tmp_path, "already recording", f"leakscan report {tmp_path}/trace.bin")
        job.finish()
    with RunningJob([build_once(REFUSING)]) as job, attached(job.pid, tmp_path / "first.bin"):
        check_refusal(job, tmp_path, "already recording", "first.bin")


def test_bad_pids_and_durations(tmp_path):
    assert "no such process" in leakscan("attach", 2**31 - 1, cwd=tmp_path, status=2).stderr
    for duration in ("0s", "-5s", "soon", "nan", "1e30h"):
        assert "such as 30s" in leakscan("attach", 2**31 - 1, f"--duration={duration}", status=2).stderr


def test_another_users_process_needs_root(public):
    program, own = shutil.copy(build_once(STEERED), public), [public / LEAKSCAN.name]
    with RunningJob([program]) as job:
        check_refusal(job, public, "another user (uid 0)", "sudo", program=own, **NOBODY)
    with RunningJob([program], **NOBODY) as job:
        check_refusal(job, public, "SYS_PTRACE", program=["setpriv", "--bounding-set=-sys_ptrace", *own])
        with attached(job.pid, public / "trace.bin") as attachment:
            job.do("leak")
        job.finish()
    assert blamed(attachment.report["findings"][0]) == line_of(STEERED, "leak")


def test_no_process_with_more_rights_loads_the_file_that_the_jobs_user_owns(public):
    with RunningJob([build_once(REFUSING), "raised"]) as job:
        check_refusal(job, public, "more rights")
        job.finish()
    with RunningJob([build_once(REFUSING), "root-child"]) as job:
        child = int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text())
        with attached(job.pid, public / "trace.bin") as attachment:
            wait_until(lambda: len(report(attachment.trace)["processes"]) == 2)
        assert SHIM.name not in Path(f"/proc/{child}/maps").read_text()
        job.finish()
    assert [process["untraced"] for process in attachment.report["processes"]] == [None, "privileged"]


@pytest.mark.parametrize(("scope", "remedy"), [(1, "sysctl kernel.yama.ptrace_scope=0"), (3, "leakscan run")])
def test_yama_is_named_where_it_is_on(public, scope, remedy):
    """Not every kernel has Yama, so its setting is a file here, and the process itself denies the access."""
    folder = "/proc/sys/kernel"
    setting = (
        f"mount -t tmpfs none {folder} && mkdir {folder}/yama && echo {scope} >{folder}/yama/ptrace_scope"
    )
    as_nobody = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups", public / LEAKSCAN.name]
    program = ["unshare", "--mount", "sh", "-c", f'{setting} && exec "$@"', "-", *as_nobody]
    with RunningJob([shutil.copy(build_once(REFUSING), public), "undumpable"], **NOBODY) as job:
        check_refusal(job, public, f"ptrace_scope is {scope}", remedy, program=program)
        job.finish()


@pytest.mark.parametrize("is_rootless", [False, True], ids=["root", "rootless"])
def test_from_the_host_into_a_container(public, unshare, is_rootless):
    """It has its own processes, network and /tmp, and its program is not among the host's files."""
    shutil.copy(build_once(STEERED), public)
    os.chmod(public, 0o777)
    inside = (
        "mount -t tmpfs none /mnt && cp steered /mnt && mount -t tmpfs none /tmp && cd / && exec /mnt/steered"
    )
    container = [
        "unshare",
        *["--map-root-user"] * is_rootless,
        "--net",
        "--pid",
        "--kill-child",
        "--mount-proc",
    ]
    user = NOBODY if is_rootless else {}
    with RunningJob([*container, "sh", "-c", inside], cwd=public, **user) as job:
        pid = int(Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text())
        with attached(pid, public / "trace.bin", program=[public / LEAKSCAN.name], **user) as attachment:
            job.do("leak")
        job.do("unhooked")
        job.finish()
    assert blamed(attachment.report["findings"][0]) == line_of(STEERED, "leak")
    assert attachment.report["runs"][0]["attach"]["in_container"]
