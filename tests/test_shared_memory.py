"""Shared memory that the job is charged for, though nothing maps it."""

import sys
import tempfile
import time
from pathlib import Path

import pytest
from support.native import build_once
from support.product import MIB, PROGRAMS, blamed, line_of, record

SOURCE = PROGRAMS / "kernel/unmapped.c"
WAYS = ["named", "renamed", "by_worker", "appended", "memfd", "written_and_duplicated", "segment"]


@pytest.fixture
def in_memory():
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        yield Path(folder)


@pytest.mark.parametrize("way", WAYS)
def test_what_is_left_unmapped_is_counted_once_on_its_line(in_memory, way):
    report = record(in_memory, [build_once(SOURCE), way, "keep"]).report()
    assert report["verdict"] == "growing"
    [finding] = report["findings"]
    assert (blamed(finding), finding["memory"]) == (line_of(SOURCE, way), "mapping")
    assert finding["bytes_per_epoch"] == pytest.approx(4 * MIB, rel=0.01)
    assert report["reconciliation"]["kernel"] == pytest.approx(4 * MIB, rel=0.05)


@pytest.mark.parametrize("way", WAYS)
def test_what_is_removed_again_is_no_growth(in_memory, way):
    assert record(in_memory, [build_once(SOURCE), way, "drop"]).report()["verdict"] == "stable"


def test_files_from_before_the_job_are_not_its_growth(in_memory):
    for epoch in range(10):
        (in_memory / f"batch{epoch}").write_bytes(bytes(4 * MIB))
    # Files' times move in ticks of up to 10 ms.
    time.sleep(0.03)
    assert record(in_memory, [build_once(SOURCE), "staged", "keep"]).report()["verdict"] == "stable"


def test_pythons_shared_memory_that_is_closed_and_not_unlinked(tmp_path):
    script = PROGRAMS / "kernel/segments.py"
    report = record(tmp_path, [sys.executable, script]).report()
    assert (report["verdict"], blamed(report["findings"][0])) == ("growing", line_of(script, "leak"))
    assert report["findings"][0]["bytes_per_epoch"] == pytest.approx(4 * MIB, rel=0.05)
