"""`leakscan run`, the bare preload and `shim-path`."""

import os
import shutil
import signal
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.native import build
from support.product import (
    LEAKSCAN,
    MIB,
    PROGRAMS,
    SHIM,
    execute,
    leakscan,
    preload,
    record,
    report,
    user_env,
)

SHELL = ["sh", "-c"]
PRINTS_AND_FAILS = [*SHELL, "echo out; echo err >&2; exit 3"]


def test_run_leaves_the_streams_alone_and_ends_with_the_status(tmp_path):
    recording = record(tmp_path, [*SHELL, "cat; echo err >&2; exit 3"], status=3, input="in\n")
    assert recording.host.stdout == "in\n"
    assert recording.host.stderr.startswith("err\nleakscan: INCONCLUSIVE")
    assert recording.report()["processes"][0]["exit"] == {"code": 3}


def test_a_signal_gives_128_plus_its_number(tmp_path):
    recording = record(tmp_path, [*SHELL, "kill -9 $$"], status=137)
    assert recording.report()["processes"][0]["exit"] == {"signal": 9}
    assert recording.report()["complete"]


@pytest.mark.parametrize("name", ["TERM", "INT", "HUP", "USR1"])
def test_run_forwards_signals(tmp_path, name):
    script = f"trap 'exit 42' {name}; echo ready; while :; do sleep 0.02; done"
    number = signal.Signals[f"SIG{name}"]
    with subprocess.Popen(
        [LEAKSCAN, "run", *SHELL, script],
        cwd=tmp_path,
        env=user_env(),
        stdout=subprocess.PIPE,
        # A shell cannot trap what was ignored when it started, as under nohup.
        preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
    ) as run:
        assert run.stdout.readline() == b"ready\n"
        run.send_signal(number)
        assert run.wait(timeout=60) == 42


def test_the_help_shows_the_pattern_as_it_is_typed():
    assert "--epoch-pattern 'round {n}'" in leakscan("run", "--help").stdout


def test_a_missing_command_is_named(tmp_path):
    done = leakscan("run", "no-such-command", cwd=tmp_path, status=127)
    assert "cannot run no-such-command" in done.stderr
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    ("env", "cause"),
    [
        ({"LEAKSCAN_BIN": "/no/such/program"}, "/no/such/program"),
        ({"LEAKSCAN_BIN": shutil.which("true")}, "did not start"),
        ({"LEAKSCAN_OUTPUT": "/no/such/folder/t.bin"}, "/no/such/folder/t.bin: No such file"),
        ({"LEAKSCAN_OUTPUT": "."}, "is a directory"),
        ({"LEAKSCAN_SAMPLE": "plenty"}, "LEAKSCAN_SAMPLE=plenty: not a size"),
        ({"LEAKSCAN_SAMPLE": "0"}, "LEAKSCAN_SAMPLE=0"),
        ({"LEAKSCAN_EXACT": "maybe"}, "LEAKSCAN_EXACT=maybe"),
        ({"LEAKSCAN_EXACT": "1", "LEAKSCAN_SAMPLE": "1k"}, "choose one"),
    ],
)
def test_a_shim_that_cannot_trace_says_so_once_and_the_host_runs(tmp_path, env, cause):
    host = preload(tmp_path, [*SHELL, "ls >/dev/null; ls >/dev/null; echo out; exit 3"], env, status=3).host
    [line] = host.stderr.splitlines()
    assert line.startswith("leakscan: not tracing: ") and cause in line
    assert host.stdout == "out\n"


def test_the_collector_is_found_on_the_path_or_not_at_all(tmp_path):
    alone = shutil.copy(SHIM, tmp_path)
    host = preload(tmp_path, PRINTS_AND_FAILS, {"LD_PRELOAD": alone, "PATH": os.defpath}, status=3).host
    assert "LEAKSCAN_BIN" in host.stderr.splitlines()[0]
    found = preload(
        tmp_path, PRINTS_AND_FAILS, {"LD_PRELOAD": alone, "PATH": f"{LEAKSCAN.parent}:{os.defpath}"}, status=3
    )
    assert found.host.stderr == "err\n"
    assert found.report()["processes"][0]["exit"] == {"code": 3}


def test_run_runs_the_command_though_it_cannot_write(tmp_path):
    done = leakscan("run", "-o", "/no/such/folder/t.bin", *PRINTS_AND_FAILS, cwd=tmp_path, status=3)
    assert done.stdout == "out\n"
    assert sorted(line[:21] for line in done.stderr.splitlines()) == ["err", "leakscan: not tracing"]


def test_shim_path_of_a_binary_installed_alone_needs_no_variable(tmp_path):
    (tmp_path / "bin").mkdir()
    lone = shutil.copy(LEAKSCAN, tmp_path / "bin")
    shim = execute([lone, "shim-path"], {"XDG_CACHE_HOME": tmp_path / "cache"}).stdout.strip()
    assert Path(shim).is_relative_to(tmp_path / "cache")
    assert preload(tmp_path, PRINTS_AND_FAILS, {"LD_PRELOAD": shim, "PATH": os.defpath}, status=3).report()[
        "complete"
    ]


def test_shim_path_never_replaces_a_file(tmp_path):
    """On NFS, that would kill the jobs on other machines that have the old one mapped."""
    (tmp_path / "bin").mkdir()
    command, env = [shutil.copy(LEAKSCAN, tmp_path / "bin"), "shim-path"], {"XDG_CACHE_HOME": tmp_path}

    def unpack(_=None):
        shim = Path(execute(command, env).stdout.strip())
        return shim, shim.stat().st_ino

    with ThreadPoolExecutor(8) as ranks:
        [(first, inode)] = set(ranks.map(unpack, range(8)))
    whole = first.read_bytes()
    first.write_bytes(whole[:-1])
    second, _ = unpack()
    assert (first.stat().st_ino, first.stat().st_size) == (inode, len(whole) - 1)
    assert second.read_bytes() == whole and unpack()[0] == second


def test_a_relative_preload_follows_children_into_other_folders(tmp_path):
    relative = {"LD_PRELOAD": os.path.relpath(SHIM, tmp_path)}
    recording = preload(tmp_path, [*SHELL, "cd /usr/lib; ls >/dev/null; true"], relative)
    assert recording.host.stderr == ""
    assert ["ls"] in [process["command"] for process in recording.report()["processes"]]


def test_output_names_are_filled_in(tmp_path):
    env = {"LEAKSCAN_OUTPUT": "%h.%r.%p.100%%.bin", "SLURM_PROCID": "5"}
    pid = preload(tmp_path, [*SHELL, "echo $$"], env).host.stdout.strip()
    [root] = report(tmp_path / f"{socket.gethostname()}.5.{pid}.100%.bin")["processes"]
    assert (root["pid"], root["rank"]) == (int(pid), 5)


def test_earlier_traces_move_aside(tmp_path):
    for number in "123":
        preload(tmp_path, ["echo", number])
    names = ["trace.bin.1", "trace.bin.2", "trace.bin"]
    assert [report(tmp_path / name)["processes"][0]["command"][1] for name in names] == list("123")


@pytest.fixture
def small_cgroup():
    """A control group of 128 MiB below the one that the tests run in."""
    groups = dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())
    version_1 = "memory" in groups
    parent = f"/sys/fs/cgroup/memory{groups['memory']}" if version_1 else f"/sys/fs/cgroup{groups.get('')}"
    group = Path(parent) / f"leakscan-test-{os.getpid()}"
    try:
        group.mkdir()
        (group / ("memory.limit_in_bytes" if version_1 else "memory.max")).write_text(str(128 * MIB))
    except OSError as error:
        if group.is_dir():
            group.rmdir()
        pytest.skip(f"this user cannot make a memory control group here: {error}")
    yield group
    group.rmdir()


def test_the_limit_and_a_kill_for_lack_of_memory_are_reported(tmp_path, small_cgroup):
    program = build(PROGRAMS / "native/hungry.c", tmp_path)
    execute(
        [*SHELL, f"echo $$ >{small_cgroup}/cgroup.procs; exec {LEAKSCAN} run {program}"],
        cwd=tmp_path,
        status=137,
    )
    found = report(tmp_path / "trace.bin")
    assert (found["verdict"], found["oom_killed"], found["complete"]) == ("growing", True, True)
    assert found["limit"] == {"bytes": 128 * MIB, "source": "cgroup"}
    assert found["forecast"]["epoch"] == pytest.approx(32, abs=2)
