"""Epochs from what a program prints."""

import sys

import pytest
from support import pythons
from support.native import build, build_once
from support.product import MIB, PROGRAMS, blamed, execute, line_of, preload, record

OUTPUT = PROGRAMS / "output"
FORMATTERS = ["printf", "fprintf", "dprintf", "many arguments", "vprintf", "vfprintf"]
OTHERS = ["write", "writev", "puts", "fputs", "fwrite", "putchar", "cout", "unsynchronised cout"]


@pytest.fixture
def printers():
    return {
        name: build_once(OUTPUT / "printer.cpp", "-U_FORTIFY_SOURCE", flag)
        for name, flag in [("plain", "-O0"), ("fortified", "-D_FORTIFY_SOURCE=2")]
    }


def epochs(report):
    return report["epochs"]["source"], report["epochs"]["count"]


@pytest.mark.parametrize(
    ("kind", "function"), [("plain", f) for f in FORMATTERS + OTHERS] + [("fortified", f) for f in FORMATTERS]
)
def test_every_way_to_print(tmp_path, printers, kind, function):
    argv = [printers[kind], function]
    recording, usual = record(tmp_path, argv), execute(argv, cwd=tmp_path)
    assert recording.host.stdout == usual.stdout and recording.host.stderr.startswith(usual.stderr)
    report = recording.report()
    assert epochs(report) == ("output", 6)
    assert report["findings"][0]["bytes_per_epoch"] == MIB


def test_other_files_are_not_read(tmp_path, printers):
    assert record(tmp_path, [printers["plain"], "file"]).report()["epochs"]["source"] == "time"


def test_own_pattern(tmp_path, printers):
    recording = record(
        tmp_path, [printers["plain"], "rounds"], env={"LEAKSCAN_EPOCH_PATTERN": "[*] round {n}"}
    )
    assert epochs(recording.report()) == ("output", 6)


def test_bad_pattern_is_named_and_the_host_runs(tmp_path, printers):
    host = preload(tmp_path, [printers["plain"], "printf"], env={"LEAKSCAN_EPOCH_PATTERN": "{n}/{n}"}).host
    assert "LEAKSCAN_EPOCH_PATTERN has {n} more than once" in host.stderr
    assert "Epoch 6/6" in host.stdout


@pytest.mark.parametrize(
    ("version", "flags", "way"),
    [(version, [], "print") for version in pythons.VERSIONS]
    + [(version, ["-u"], "print") for version in ("3.6", "3.15")]
    + [("3.11", [], way) for way in ("logging", "tee", "rewrapped", "bytes")],
)
def test_python_lines_count_once_and_when_they_are_printed(tmp_path, version, flags, way):
    argv, env = [pythons.interpreter(version), *flags, OUTPUT / "buffered.py", way], {"LC_ALL": "C.UTF-8"}
    recording = record(tmp_path, argv, env=env)
    assert recording.host.stdout == execute(argv, cwd=tmp_path, env=env).stdout
    report = recording.report()
    assert epochs(report) == ("output", 8)
    assert blamed(report["findings"][0]) == line_of(OUTPUT / "buffered.py", "leak")
    assert report["findings"][0]["bytes_per_epoch"] == pytest.approx(MIB, rel=0.01)


def test_lines_that_a_launcher_relays_do_not_count_again(tmp_path):
    launcher = "import subprocess, sys\n"
    launcher += "for line in subprocess.check_output(sys.argv[1:], text=True).splitlines(): print(line)"
    argv = [sys.executable, "-c", launcher, sys.executable, OUTPUT / "buffered.py", "print"]
    report = record(tmp_path, argv).report()
    assert epochs(report) == ("output", 8)
    assert report["findings"][0]["bytes_per_epoch"] == pytest.approx(MIB, rel=0.01)


@pytest.mark.parametrize(("flush", "source"), [(True, "output"), (False, "time")])
def test_without_injection_python_lines_count_only_when_flushed(tmp_path, flush, source):
    argv = [sys.executable, "-c", f"for n in range(8): print('epoch', n, flush={flush})"]
    assert record(tmp_path, argv, ["--no-inject"]).report()["epochs"]["source"] == source


@pytest.mark.parametrize(("word", "is_missed"), [("ЭПОХА", False), ("round", True)])
def test_a_pattern_that_matches_nothing_is_quoted_even_after_a_kill(tmp_path, word, is_missed):
    script = f"import os\nfor n in range(8): print('{word}', n)\nos.kill(os.getpid(), 9)"
    recording = record(tmp_path, [sys.executable, "-c", script], ["--epoch-pattern", "эпоха {n}"], status=137)
    report = recording.report()
    assert any('"эпоха {n}"' in notice["text"] for notice in report["notices"]) == is_missed
    assert (epochs(report) == ("output", 8)) != is_missed


def test_bad_pointers_odd_formats_and_cancellation(tmp_path):
    program = build(OUTPUT / "awkward.c", tmp_path, "-w", "-fexceptions")
    usual = execute([program]).stdout
    assert "Bad address" in usual and "cleaned up: 1" in usual
    assert record(tmp_path, [program]).host.stdout == usual


def test_an_unfinished_line_outlasts_many_threads_that_print(tmp_path):
    program = build(PROGRAMS / "platforms/many_printers.c", tmp_path)
    epochs = record(tmp_path, [program]).report()["epochs"]
    assert (epochs["source"], epochs["count"]) == ("output", 6)
