"""Native programs whose growth is known to the byte."""

import pytest
from support.native import build, build_once
from support.product import MIB, PAGE, PROGRAMS, blamed, line_of, preload, record

NATIVE = PROGRAMS / "native"
ENTRY_POINTS = NATIVE / "entry_points.cpp"
HEAP = "malloc calloc realloc reallocarray posix_memalign aligned_alloc memalign new valloc pvalloc"
LEAKS = {
    **dict.fromkeys([*HEAP.split(), "failed realloc"], ("heap", 300_000)),
    **dict.fromkeys(["mmap", "mmap64", "mremap", "failed mremap"], ("mapping", 300_000)),
    "holed": ("mapping", 80 * PAGE),
    "replaced": ("mapping", 80 * PAGE),
    "fixed": ("mapping", 70 * PAGE),
    "sbrk": ("mapping", 75 * PAGE),
}


@pytest.fixture
def entry_points():
    return build_once(ENTRY_POINTS)


@pytest.mark.parametrize(("flags", "tolerance"), [(["--exact"], 0), ([], 0.15)], ids=["exact", "default"])
def test_every_entry_point_gives_its_bytes_and_nothing_else_is_found(
    entry_points, tmp_path, flags, tolerance
):
    report = record(tmp_path, [entry_points], flags).report()
    found = {
        blamed(finding): (finding["memory"], finding["bytes_per_epoch"]) for finding in report["findings"]
    }
    assert found == {
        line_of(ENTRY_POINTS, mark): (memory, pytest.approx(size, rel=tolerance, abs=0))
        for mark, (memory, size) in LEAKS.items()
    }
    assert (report["verdict"], report["complete"]) == ("growing", True)
    assert (report["epochs"]["source"], report["epochs"]["count"]) == ("api", 12)
    assert report["exact"] or not flags


@pytest.mark.parametrize("flags", [["--exact"], []], ids=["exact", "default"])
def test_what_is_no_leak_is_stable(entry_points, tmp_path, flags):
    report = record(tmp_path, [entry_points, "fixed"], flags).report("--all")
    assert (report["verdict"], report["findings"]) == ("stable", [])
    survivors = {blamed(survivor): survivor["bytes"] for survivor in report["survivors"]}
    assert survivors[line_of(ENTRY_POINTS, "start-up")] == 2000 * 5000


@pytest.mark.parametrize("flags", [[], ["--sample", "16k"]], ids=["adaptive", "fixed"])
def test_a_sampled_leak_among_short_lived_blocks_is_first_and_inside_its_error_bar(tmp_path, flags):
    program, runs, covered = build(NATIVE / "needle.c", tmp_path), 12, 0
    for _ in range(runs):
        report = record(tmp_path, [program], flags).report()
        first = report["findings"][0]
        assert (report["verdict"], report["exact"]) == ("growing", False)
        assert blamed(first) == line_of(NATIVE / "needle.c", "leak")
        assert 0 < first["error_bytes"] < 600_000
        covered += abs(first["bytes_per_epoch"] - 2_000_000) <= first["error_bytes"]
    # A true 95% interval misses six times in twelve once in 90,000 tries.
    assert covered >= runs - 5


def test_a_killed_job_without_markers_has_an_answer(tmp_path):
    report = preload(tmp_path, [build(NATIVE / "killed.c", tmp_path)], status=-9).report()
    assert (report["verdict"], report["complete"], report["epochs"]["source"]) == ("growing", True, "time")
    assert blamed(report["findings"][0]) == line_of(NATIVE / "killed.c", "leak")
    # Older kernels forget the status once the parent has taken it.
    assert report["processes"][0]["exit"] in ({"signal": 9}, None)


def test_libraries_that_take_turns_at_one_address_keep_their_own_names(tmp_path):
    plugins = [
        build(NATIVE / "plugin.c", tmp_path, "-shared", "-fPIC", *defines.split(), name=f"{index}.so")
        for index, defines in enumerate(
            ["-DNAME=first -DPADDING=200 -DBYTES=200000", "-DNAME=second -DPADDING=900 -DBYTES=100000"]
        )
    ]
    report = record(tmp_path, [build(NATIVE / "plugin_host.c", tmp_path), *plugins], ["--exact"]).report()
    stacks = [stack for finding in report["findings"] for stack in finding["stacks"]]
    found = {
        tuple(frame["function"] for frame in stack["frames"][:3]): stack["bytes_per_epoch"]
        for stack in stacks
    }
    assert found == {("first", "work", "main"): 200_000, ("second", "work", "main"): 100_000}


def test_a_flood_of_markers_is_counted_but_does_not_bloat_the_trace(tmp_path):
    recording = record(tmp_path, [build(NATIVE / "flood.c", tmp_path, "-no-pie"), "300000"], ["--exact"])
    report = recording.report()
    assert (report["epochs"]["source"], report["epochs"]["count"]) == ("api", 300_000)
    assert report["findings"][0]["bytes_per_epoch"] == 100
    assert recording.trace.stat().st_size < MIB / 4


def test_threads_that_trade_blocks_leave_exactly_their_leak_in_each_epoch(tmp_path):
    source = NATIVE / "trading.c"
    report = record(tmp_path, [build(source, tmp_path)], ["--exact"]).report()
    [finding] = [finding for finding in report["findings"] if finding["cause"] == "retained"]
    assert report["complete"] and blamed(finding) == line_of(source, "leak")
    heap = [row["heap"] for row in report["timeline"]]
    assert [later - earlier for earlier, later in zip(heap, heap[1:])] == [8 * 50_000] * 9


def test_stacks_that_never_repeat_do_not_fill_the_collector(tmp_path):
    source = NATIVE / "endless_stacks.c"
    program, peaks = build(source, tmp_path), []
    for epochs in (12, 48):
        script = f"{program} {epochs}; grep VmHWM /proc/$PPID/status"
        recording = record(tmp_path, ["sh", "-c", script], ["--exact"])
        peaks.append(int(recording.host.stdout.split()[1]))
        report = recording.report("--all")
        found = {blamed(finding): finding["bytes_per_epoch"] for finding in report["findings"]}
        assert found == {line_of(source, "leak"): 100_000, line_of(source, "thread"): 50_000}
        assert report["complete"] and 123456 not in [survivor["bytes"] for survivor in report["survivors"]]
    assert peaks[1] < 1.5 * peaks[0]


def test_of_a_mapped_file_only_the_written_pages_count(tmp_path):
    source = NATIVE / "mapped_files.c"
    (tmp_path / "data").write_bytes(bytes(MIB))
    findings = record(tmp_path, [build(source, tmp_path), "data"]).report()["findings"]
    retained = {blamed(found): found["bytes_per_epoch"] for found in findings if found["cause"] == "retained"}
    assert retained == {line_of(source, "copied"): MIB // 4}
