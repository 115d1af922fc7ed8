"""Whatever goes wrong with the recording, the host finishes, the user is told once, and the trace opens."""

import os
import re
import resource
import shutil
import signal
import termios
import threading
import time
import tty
from contextlib import suppress
from pathlib import Path

import pytest
from support.jobs import STATUS, Job, build_steered, has_ended, kill_both_at_random, wait_until
from support.native import build
from support.product import LEAKSCAN, MIB, PROGRAMS, SHIM, execute, report

EPOCHS = ["epoch"] * 6
EVERYTHING = ["flood", "fork", "spawn", "fork-and-exec", "epoch"]
preload_and_run = pytest.mark.parametrize("bare", [True, False], ids=["preload", "run"])


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build_steered(tmp_path_factory.mktemp("steered"))


def assert_incomplete_with_first_epochs(found):
    assert not found["complete"]
    assert found["epochs"]["source"] == "api" and found["epochs"]["count"] >= len(EPOCHS)


@preload_and_run
@pytest.mark.parametrize("afterwards", [EVERYTHING, []], ids=["busy", "idle"])
def test_the_collector_is_killed(program, tmp_path, bare, afterwards):
    job = Job(program, tmp_path, bare).do(*EPOCHS)
    collector = job.collector()
    os.kill(collector, signal.SIGKILL)
    wait_until(lambda: has_ended(collector))
    [message] = job.do(*afterwards).finish(STATUS if bare else -signal.SIGKILL)
    assert "the collector was killed" in message
    found = job.report()
    assert_incomplete_with_first_epochs(found)
    assert found["findings"][0]["bytes_per_epoch"] == MIB


def test_run_outlives_a_crash_of_its_collector(program, tmp_path):
    """A scheduler takes the end of `run` for the end of the job, and in a container it is."""
    job = Job(program, tmp_path, bare=False).do(*EPOCHS)
    # Its next allocation fails, which aborts it.
    resource.prlimit(job.collector(), resource.RLIMIT_DATA, (4096, 4096))
    [message] = job.do("hoard", *EVERYTHING).finish()
    assert "incomplete" in message
    assert_incomplete_with_first_epochs(job.report())


@pytest.mark.parametrize(
    ("bare", "meanwhile"), [(False, EVERYTHING), (True, ["fork", "spawn"]), (True, ["spawn", "flood"])]
)
def test_the_collector_is_stopped(program, tmp_path, bare, meanwhile):
    """Only the first process to miss it waits: each that did would also say so."""
    job = Job(program, tmp_path, bare).do(*EPOCHS)
    with job.collector_stopped():
        job.do(*meanwhile)
    [message] = job.do("epoch").finish()
    assert "the collector does not answer" in message
    assert_incomplete_with_first_epochs(job.report())


def test_a_pause_of_the_collector_that_does_not_fill_the_ring_loses_nothing(program, tmp_path):
    job = Job(program, tmp_path, bare=True).do(*EPOCHS)
    with job.collector_stopped():
        job.do(*EPOCHS).end_host()
        assert job.finish() == []
    found = job.report()
    assert found["complete"] and found["epochs"]["count"] == 2 * len(EPOCHS)


def test_threads_that_wait_for_room_leave_the_cores_to_the_collector(program, tmp_path):
    def count_sleeps():
        sleeps = {}
        for thread in Path(f"/proc/{job.host()}/task").iterdir():
            with suppress(OSError):
                sleeps[thread] = int(
                    re.search(r"\nvoluntary\w+:\s+(\d+)", (thread / "status").read_text())[1]
                )
        return sleeps

    job = Job(program, tmp_path, bare=True).do(*EPOCHS)
    with job.collector_stopped():
        job.send("flood-from-threads")
        # A thread sleeps only a few times before the ring is full.
        wait_until(lambda: sum(count > 8 for count in count_sleeps().values()) >= 100)
        started, before = time.monotonic(), count_sleeps()
        time.sleep(0.5)
        added = sum(count - before[thread] for thread, count in count_sleeps().items())
        # One thread alone tries 500 times a second. A busy machine can only lower the count.
        assert added < 10 * 500 * (time.monotonic() - started)
    assert job.process.stdout.readline() == "flood-from-threads\n"
    assert job.finish() == [] and job.report()["complete"]


def test_a_collector_that_waits_for_a_slow_disk_is_not_given_up(program, tmp_path):
    """The trace goes to a terminal, since writing to one can be held up at will."""
    reader, writer = os.openpty()
    tty.setraw(writer)
    job = Job(program, tmp_path, bare=True, output=os.ttyname(writer))
    termios.tcflow(writer, termios.TCOOFF)
    # Longer than the marker's wait and that for a stopped collector together.
    threading.Timer(9, termios.tcflow, (writer, termios.TCOON)).start()
    assert job.do("epoch", "flood", "epoch").finish() == []
    os.close(writer)
    with open(tmp_path / "trace.bin", "wb") as trace, suppress(OSError):
        trace.writelines(iter(lambda: os.read(reader, MIB), b""))
    os.close(reader)
    assert report(tmp_path / "trace.bin")["complete"]


def on_own_disk(unshare, folder, options):
    """A wrapper that mounts a tmpfs on `folder/disk`, which only the job and /proc see."""
    (folder / "disk").mkdir()
    return [*unshare, "--mount", "sh", "-c", f'mount -t tmpfs -o {options} none disk && exec "$@"', "-"]


@preload_and_run
def test_the_disk_fills(program, tmp_path, unshare, bare):
    job = Job(program, tmp_path, bare, "disk/trace.bin", on_own_disk(unshare, tmp_path, "size=64k"))
    disk = Path(f"/proc/{job.do(*EPOCHS).process.pid}/cwd/disk")
    with pytest.raises(OSError, match="No space"):
        (disk / "filler").write_bytes(bytes(MIB))
    job.do(*EPOCHS * 8, *EVERYTHING)
    shutil.copy(disk / "trace.bin", tmp_path)
    [message] = job.finish()
    assert "No space left on device" in message
    assert_incomplete_with_first_epochs(report(tmp_path / "trace.bin"))


@preload_and_run
def test_the_folder_is_read_only(program, tmp_path, unshare, bare):
    job = Job(program, tmp_path, bare, "disk/trace.bin", on_own_disk(unshare, tmp_path, "ro"))
    [message] = job.do(*EVERYTHING).finish()
    assert "cannot write disk/trace.bin: Read-only file system" in message


@preload_and_run
@pytest.mark.parametrize("afterwards", [EVERYTHING, []], ids=["busy", "idle"])
def test_the_folder_vanishes(program, tmp_path, bare, afterwards):
    (tmp_path / "out").mkdir()
    job = Job(program, tmp_path, bare, "out/trace.bin").do(*EPOCHS)
    shutil.rmtree(tmp_path / "out")
    [message] = job.do(*afterwards).finish()
    assert "out/trace.bin: it was deleted" in message


@preload_and_run
def test_files_are_limited_in_size(program, tmp_path, bare):
    job = Job(program, tmp_path, bare).do(*EPOCHS)
    resource.prlimit(job.collector(), resource.RLIMIT_FSIZE, (job.trace.stat().st_size,) * 2)
    [message] = job.do("epoch", *EVERYTHING).finish()
    assert "File too large" in message
    assert_incomplete_with_first_epochs(job.report())


@preload_and_run
def test_the_host_dies_in_the_middle_of_an_event(program, tmp_path, bare):
    job = Job(program, tmp_path, bare).do(*EPOCHS)
    job.send("die-in-event")
    job.process.communicate()
    assert job.process.returncode == (-signal.SIGSEGV if bare else 128 + signal.SIGSEGV)
    found = job.report()
    assert found["complete"] and found["processes"][0]["exit"] in ({"signal": signal.SIGSEGV}, None)
    assert found["findings"][0]["bytes_per_epoch"] == MIB


@pytest.mark.parametrize(
    "damage",
    [
        "abandon-event",
        "scribble-channel",
        "scribble-events",
        "scribble-flags",
        "zero-channel",
        "zero-page",
    ],
)
def test_the_host_damages_what_it_shares(program, tmp_path, damage):
    job = Job(program, tmp_path, bare=True).do(*EPOCHS)
    # So that there are unread events to damage.
    with job.collector_stopped():
        job.do(damage)
    [message] = job.do(*EVERYTHING).finish()
    assert "the trace is incomplete" in message
    found = job.report()
    assert_incomplete_with_first_epochs(found)
    assert found["findings"][0]["bytes_per_epoch"] == MIB


@preload_and_run
def test_garbage_in_the_runs_page_harms_no_process(program, tmp_path, bare):
    job = Job(program, tmp_path, bare).do(*EPOCHS, "scribble-page", *EVERYTHING)
    assert len(job.finish()) <= 1
    assert job.report()["findings"][0]["bytes_per_epoch"] == MIB


@pytest.mark.parametrize("seed", range(10))
def test_host_and_collector_are_killed_together(program, tmp_path, seed):
    kill_both_at_random(program, tmp_path, seed)


@preload_and_run
@pytest.mark.parametrize("own_proc", [["--mount-proc"], []], ids=["own-proc", "outer-proc"])
def test_pid_1_of_a_namespace(program, tmp_path, unshare, bare, own_proc):
    """With the outer /proc, the collector's pids name unrelated processes there."""
    job = Job(program, tmp_path, bare, wrapper=[*unshare, "--pid", "--fork", *own_proc])
    assert job.do(*EPOCHS, "fork", "fork-and-exec").finish() == []
    found = job.report()
    assert found["complete"] and found["processes"][0]["exit"] == {"code": STATUS}
    assert found["processes"][0]["command"] == [str(program)] and len(found["processes"]) == 41
    assert found["findings"][0]["bytes_per_epoch"] == MIB


@pytest.mark.parametrize("ending", ["exit", "_exit", "_Exit"])
def test_the_namespace_ends_with_a_job_that_is_not_pid_1(tmp_path, unshare, ending):
    """As a container does whose command is a script. A scheduler's step ends in the same way."""
    host = build(PROGRAMS / "views/leak.c", tmp_path, "-Dmain=leak", "-c", name="leak.o")
    host = build(PROGRAMS / "faults/ends_by.c", tmp_path, host, f"-DENDING={ending}")
    script = f"LD_PRELOAD={SHIM} {host}; exit $?"
    execute([*unshare, "--pid", "--fork", "--mount-proc", "sh", "-c", script], cwd=tmp_path, status=STATUS)
    found = report(tmp_path / "trace.bin")
    assert found["complete"] and found["processes"][0]["exit"] == {"code": STATUS}
    assert found["findings"][0]["bytes_per_epoch"] == MIB


@preload_and_run
@pytest.mark.parametrize("limit", range(4, 17))
def test_the_job_runs_however_few_descriptors_it_may_have(tmp_path, bare, limit):
    start = ["env", f"LD_PRELOAD={SHIM}"] if bare else [LEAKSCAN, "run"]
    limited = ["sh", "-c", f'ulimit -n {limit} && exec "$@"', "-"]
    done = execute([*limited, *start, "sh", "-c", f"ulimit -n; exit {STATUS}"], cwd=tmp_path, status=STATUS)
    assert done.stdout == f"{limit}\n" and "does not answer" not in done.stderr
    assert "leakscan: " in done.stderr or report(tmp_path / "trace.bin")["complete"]


def test_a_namespace_inside_the_run(program, tmp_path, unshare):
    inner = [*unshare, "--pid", "--fork", "--mount-proc", program]
    execute([LEAKSCAN, "run", *inner], input=" ".join(EPOCHS), cwd=tmp_path, status=STATUS)
    found = report(tmp_path / "trace.bin")
    assert found["complete"] and found["findings"][0]["bytes_per_epoch"] == MIB


def epochs_of_every_trace(folder):
    reports = [report(trace) for trace in folder.glob("trace*")]
    assert all(found["complete"] for found in reports)
    return sorted(found["epochs"]["count"] for found in reports if found["epochs"]["source"] == "api")


@preload_and_run
def test_two_runs_at_once_with_one_name(program, tmp_path, bare):
    first = Job(program, tmp_path, bare).do(*EPOCHS)
    [message] = Job(program, tmp_path, bare).do(*EPOCHS * 2).finish()
    assert (tmp_path / message.split()[-1]).is_file()
    assert first.finish() == []
    assert epochs_of_every_trace(tmp_path) == [6, 12]


@preload_and_run
@pytest.mark.parametrize("separator", ["&", ";"], ids=["in-one-instant", "back-to-back"])
def test_many_runs_with_one_name(program, tmp_path, bare, separator):
    start = f"LD_PRELOAD={SHIM}" if bare else f"{LEAKSCAN} run"
    runs = [f"echo {'epoch ' * count} | {start} {program} {separator}" for count in range(5, 9)]
    execute(["sh", "-c", f"{' '.join(runs)} wait"], cwd=tmp_path)
    assert epochs_of_every_trace(tmp_path) == list(range(5, 9))


def test_a_preload_exported_in_a_shell(program, tmp_path):
    script = f"""
        export LD_PRELOAD={SHIM}
        echo {"epoch " * 5} | {program}
        {LEAKSCAN} report trace.bin
        ls | sort
        echo {"epoch " * 6} | {LEAKSCAN} run {program}
        {LEAKSCAN} report trace.bin
    """
    assert execute(["sh", "-c", script], cwd=tmp_path).stdout.count("GROWING") == 2
    assert epochs_of_every_trace(tmp_path) == [5, 6]
    assert len(list(tmp_path.glob("trace*"))) == 4
