"""Shapes of growth, and growth that live malloc bytes do not show."""

import sys

import pytest
from support import native, pythons
from support.product import MIB, PROGRAMS, blamed, line_of, record

HERE = PROGRAMS / "growth"
STEP = pytest.approx(4 * MIB, rel=0.05)


def test_each_shape_is_told_apart(tmp_path):
    source = HERE / "shapes.c"
    report = record(tmp_path, [native.build(source, tmp_path)], ["--exact"]).report("--warmup", "1")

    retained = [f for f in report["findings"] if f["cause"] == "retained"]
    assert [(blamed(f), f["shape"], f["bytes_per_epoch"], f["error_bytes"]) for f in retained] == [
        (line_of(source, "steady"), "steady", 3 * MIB + 1, 0),
        (line_of(source, "pool"), "pool", (8 + 16) * MIB // 12, 0),
        (line_of(source, "two teeth"), "saw-tooth", MIB, 0),
    ]
    settled = {blamed(f): f["shape"] for f in report["settled"]}
    assert settled[line_of(source, "cache")] == "levelled-off"
    assert settled[line_of(source, "step")] == "step"


@pytest.fixture(scope="module")
def unseen(tmp_path_factory):
    """Reports on one of the ways to grow in unseen.c."""
    folder = tmp_path_factory.mktemp("unseen")
    library = native.build(HERE / "arena.c", folder, "-shared", "-fPIC", "-g0", name="libarena.so")
    program = native.build(HERE / "unseen.c", folder, library)
    return lambda way: record(folder, [program, way], name=f"{way}.bin").report()


@pytest.mark.parametrize(
    ("way", "cause", "advice"),
    [
        ("fragment", "fragmentation", "malloc_trim"),
        ("copy_on_write", "copy-on-write", "Forked workers"),
        ("system_call", "unattributed", "system calls"),
    ],
)
def test_growth_with_no_allocation_has_one_cause(unseen, way, cause, advice):
    report = unseen(way)
    [finding] = [f for f in report["findings"] if not f["minor"]]
    assert (report["verdict"], finding["cause"], finding["bytes_per_epoch"]) == ("growing", cause, STEP)
    assert advice in finding["advice"][0]
    assert report["reconciliation"]["kernel"] == STEP


def test_trimming_returns_all_but_the_pages_that_live_blocks_pin(unseen):
    assert unseen("fragment_and_trim")["growth"]["bytes_per_epoch"] < 4 * MIB / 10


def test_a_library_pool_is_named_by_its_library(unseen):
    [finding] = unseen("library_pool")["findings"]
    assert (finding["pool"], finding["memory"], finding["bytes_per_epoch"]) == (
        "libarena.so",
        "mapping",
        STEP,
    )
    assert finding["blame"]["module"].endswith("libarena.so")


def test_the_users_own_mapping_is_blamed_on_its_line(unseen):
    [finding] = unseen("own_mapping")["findings"]
    assert (blamed(finding), finding["bytes_per_epoch"]) == (line_of(HERE / "unseen.c", "own mapping"), STEP)


def test_untouched_space_is_shown_apart_and_is_not_growth(unseen):
    report = unseen("reserve")
    [reserved] = report["reserved"]
    assert (report["verdict"], report["findings"]) == ("stable", [])
    assert (blamed(reserved), reserved["bytes_per_epoch"]) == (
        line_of(HERE / "unseen.c", "reserved"),
        64 * MIB,
    )


def test_a_killed_job_with_no_markers_is_growing_at_its_line(tmp_path):
    report = record(tmp_path, [sys.executable, HERE / "unmarked.py", "--keep"], status=137).report()
    assert (report["verdict"], report["epochs"]["source"]) == ("growing", "time")
    assert blamed(report["findings"][0]) == line_of(HERE / "unmarked.py", "batch")


def test_slow_imports_before_a_level_loop_are_not_growth(tmp_path):
    report = record(tmp_path, [sys.executable, HERE / "unmarked.py"], status=137).report()
    assert (report["verdict"], report["epochs"]["source"]) == ("stable", "time")


def test_a_backlog_that_is_freed_in_bursts_is_not_taken_for_garbage(tmp_path):
    first = record(tmp_path, [sys.executable, HERE / "advised.py", "backlog"]).report()["findings"][0]
    assert (first["shape"], first["advice"]) == ("saw-tooth", [])


@pytest.mark.parametrize(("way", "advised"), [("graph", True), ("detached", False)])
def test_detach_is_advised_only_where_a_graph_is_kept(tmp_path, way, advised):
    findings = record(tmp_path, [pythons.frameworks(), HERE / "advised.py", way]).report()["findings"]
    # The holes between the kept tensors can grow as fast as the tensors do.
    first = next(finding for finding in findings if finding["cause"] == "retained")
    assert blamed(first) == line_of(HERE / "advised.py", "output")
    assert ["detach()" in advice for advice in first["advice"]] == [True] * advised
