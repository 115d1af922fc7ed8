"""Epochs from what a program prints."""

import sys

import pytest
from support.native import build, build_once
from support.product import MIB, PROGRAMS, execute, preload, record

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


@pytest.mark.parametrize(("flush", "source"), [(True, "output"), (False, "time")])
def test_python_lines_count_only_when_they_are_written_on_time(tmp_path, flush, source):
    script = f"for n in range(8): print('epoch', n, flush={flush})"
    assert record(tmp_path, [sys.executable, "-c", script]).report()["epochs"]["source"] == source


def test_bad_pointers_odd_formats_and_cancellation(tmp_path):
    program = build(OUTPUT / "awkward.c", tmp_path, "-w", "-fexceptions")
    usual = execute([program]).stdout
    assert "Bad address" in usual and "cleaned up: 1" in usual
    assert record(tmp_path, [program]).host.stdout == usual
