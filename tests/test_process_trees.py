"""Workers and other children, all in one trace."""

import re
import sys

import pytest
from support import pythons
from support.native import build, build_once
from support.product import MIB, PROGRAMS, ROOT, blamed, line_of, preload, record

FAMILY = PROGRAMS / "family"
PACKAGE = {"PYTHONPATH": ROOT / "python"}


@pytest.mark.parametrize("size", [5000, 500_000])
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_a_leak_in_workers_is_one_finding_on_its_line(tmp_path, method, size):
    report = preload(tmp_path, [sys.executable, FAMILY / "workers.py", method, size], PACKAGE).report()
    first = report["findings"][0]
    assert (report["verdict"], report["epochs"]["count"]) == ("growing", 10)
    assert blamed(first) == line_of(FAMILY / "workers.py", "leak")
    assert first["bytes_per_epoch"] == pytest.approx(2_000_000, rel=0.05, abs=2 * first["error_bytes"])
    assert report["growth"]["bytes_per_epoch"] == pytest.approx(2_000_000, rel=0.1)
    assert [report["processes"][index]["exit"] for index in first["processes"]] == [{"code": 0}] * 2


def test_restarted_workers_do_not_multiply_their_parents_leak(tmp_path):
    report = record(tmp_path, [sys.executable, FAMILY / "restarted.py", "leaky"], env=PACKAGE).report()
    assert blamed(report["findings"][0]) == line_of(FAMILY / "restarted.py", "leak")
    assert report["growth"]["bytes_per_epoch"] == pytest.approx(2_000_000, rel=0.1)
    assert len(report["processes"]) == 31


def test_restarted_workers_are_not_growth(tmp_path):
    report = record(tmp_path, [sys.executable, FAMILY / "restarted.py", "fixed"], env=PACKAGE).report()
    assert report["verdict"] == "stable"


def test_kept_shared_memory_tensors_count_once(tmp_path):
    report = record(tmp_path, [pythons.frameworks(), FAMILY / "shared_batches.py"]).report()
    first = report["findings"][0]
    assert (blamed(first), first["memory"]) == (line_of(FAMILY / "shared_batches.py", "leak"), "mapping")
    assert report["growth"]["bytes_per_epoch"] == pytest.approx(8 * MIB, rel=0.05)


def test_a_script_that_execs_the_job_is_the_same_run(tmp_path):
    program = build(PROGRAMS / "native/flood.c", tmp_path)
    report = preload(tmp_path, ["sh", "-c", f"exec {program} 20"]).report()
    assert report["epochs"]["count"] == 20
    assert report["processes"][-1]["command"] == [str(program), "20"]
    assert report["processes"][-1]["exit"] == {"code": 0}
    assert [trace.name for trace in tmp_path.glob("trace*")] == ["trace.bin"]


STARTERS = {
    "subprocess": "subprocess.run(argv, env=env)",
    "posix_spawn": "os.waitpid(os.posix_spawn(argv[0], argv, env), 0)",
    "fork": "os.spawnve(os.P_WAIT, argv[0], argv, env)",
    "exec": "os.execve(argv[0], argv, env)",
}


@pytest.mark.parametrize("milliseconds", [0, 300])
@pytest.mark.parametrize("starter", STARTERS)
@pytest.mark.parametrize("reason", ["static", "environment-cleared"])
def test_a_child_that_cannot_be_traced_is_named(tmp_path, reason, starter, milliseconds):
    child = build_once(PROGRAMS / "native/idle.c", *(["-static"] if reason == "static" else []))
    env = "os.environ" if reason == "static" else "{}"
    code = (
        f"import os, subprocess; argv = [{str(child)!r}, '{milliseconds}']; env = {env}; {STARTERS[starter]}"
    )
    recording = record(tmp_path, [sys.executable, "-c", code], status=7 if starter == "exec" else 0)
    untraced = [process for process in recording.report()["processes"] if process["untraced"]]
    assert [(process["command"][0], process["untraced"]) for process in untraced] == [(str(child), reason)]
    assert re.search(r"idle \(pid \d+\) was not traced", recording.text("--all"))


def test_a_static_command_is_named_and_still_runs(tmp_path):
    recording = record(tmp_path, [build_once(PROGRAMS / "native/idle.c", "-static")], status=7)
    assert "statically linked" in recording.host.stderr
    [root] = recording.report()["processes"]
    assert (root["untraced"], root["exit"]) == ("static", {"code": 7})
