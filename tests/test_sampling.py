"""What the default mode finds among short-lived blocks, and what it says when its sample is too thin."""

import json
import sys
from collections import Counter

import pytest
from support import pythons
from support.native import build_once
from support.product import PROGRAMS, blamed, leakscan, line_of, record

HERE = PROGRAMS / "sampling"
AMONG_CHURN, WRAPPER = HERE / "among_churn.py", HERE / "wrapper.c"


def callers(finding):
    return [(frame["function"], frame["line"]) for frame in finding["stacks"][0]["frames"]]


def check_against_each_other(recordings, statuses):
    for baseline, later in zip(recordings, recordings[1:] + recordings[:1]):
        checked = leakscan("check", later.trace, "--baseline", baseline.trace, status=None)
        assert checked.returncode in statuses, checked.stdout


def test_a_small_leak_in_churn_gets_its_line_and_passes_its_own_baseline(tmp_path):
    recordings = [record(tmp_path, [sys.executable, AMONG_CHURN], name=f"{run}.bin") for run in range(3)]
    for report in (recording.report() for recording in recordings):
        first = report["findings"][0]
        assert (report["verdict"], report["exact"]) == ("growing", False)
        assert blamed(first) == line_of(AMONG_CHURN, "leak")
        assert first["bytes_per_epoch"] == pytest.approx(320 * 1041, abs=2.5 * first["error_bytes"] + 5000)
    check_against_each_other(recordings, [0, 3])


@pytest.mark.parametrize("harmless_epochs", [0, 6])
def test_so_does_one_that_shares_a_wrapper_with_the_churn(tmp_path, harmless_epochs):
    report = record(tmp_path, [build_once(WRAPPER), harmless_epochs]).report()
    first = report["findings"][0]
    assert (report["verdict"], report["exact"]) == ("growing", False)
    assert ("remember", line_of(WRAPPER, "leak")[1]) in callers(first)
    assert first["bytes_per_epoch"] == pytest.approx(320_000, abs=2.5 * first["error_bytes"] + 5000)


@pytest.mark.parametrize("interval", ["2M", "1G"])
def test_a_thin_sample_says_so_and_fails_no_baseline_of_the_same_job(tmp_path, interval):
    thin = record(tmp_path, [build_once(WRAPPER)], ["--sample", interval], name="thin.bin")
    report = thin.report()
    [finding] = report["findings"]
    assert (report["verdict"], finding["cause"], finding["thin_sample"]) == ("growing", "unattributed", True)
    assert finding["bytes_per_epoch"] == pytest.approx(320_000, rel=0.05)
    assert report["settled"] == []
    assert "--exact" in thin.text() and "malloc_trim" not in thin.text()
    check_against_each_other([thin, record(tmp_path, [build_once(WRAPPER)], ["--exact"])], [3])


@pytest.mark.parametrize("version", pythons.VERSIONS)
def test_stacks_that_repeat_are_told_apart_without_a_walk(tmp_path, version):
    recording = record(tmp_path, [pythons.interpreter(version), HERE / "repeats.py"], ["--exact"])
    found = Counter()
    for survivor in recording.report("--all-stacks")["survivors"]:
        frames = [[f["function"], f["line"]] for f in survivor["frames"] if f["language"] == "python"]
        if frames[:1] == [["allocate", line_of(HERE / "repeats.py", "kept")[1]]]:
            found[json.dumps(frames[1:])] += survivor["bytes"] // 100_000
    assert +found == json.loads(recording.host.stdout)


LIBRARY = """
def fill(kept, size):
    kept += [bytes(size) for _ in range(2_000_000 // size)]
small, large = [], []
fill(small, 1000)
fill(large, 100_000)
"""


def functions_by_block_size(tmp_path, folder, script):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "library.py").write_text(LIBRARY)
    (tmp_path / "job.py").write_text(script)
    recording = record(tmp_path, [sys.executable, "job.py"], ["--exact"], env={"PYTHONPATH": folder})
    found = {}
    for survivor in recording.report("--all-stacks")["survivors"]:
        if survivor["bytes"] > 1_900_000:
            size = "large" if survivor["bytes"] / survivor["blocks"] > 50_000 else "small"
            found[size] = {frame["function"] for frame in survivor["frames"]}
            assert any(frame["file"] == str(tmp_path / "job.py") for frame in survivor["frames"])
    return found


def test_a_librarys_small_blocks_are_blamed_on_its_import(tmp_path):
    found = functions_by_block_size(tmp_path, "site-packages", "import library")
    assert "fill" in found["large"] and "fill" not in found["small"]


@pytest.mark.parametrize(
    ("folder", "script"),
    [("own", "import library"), ("site-packages", "print('Epoch 1/9', flush=True)\nimport library")],
    ids=["own code", "after the first epoch began"],
)
def test_other_imports_keep_whole_stacks(tmp_path, folder, script):
    found = functions_by_block_size(tmp_path, folder, script)
    assert "fill" in found["large"] and "fill" in found["small"]


AFTER_IMPORT = """
import torch
kept = [None] * 2000
for epoch in range(10):
    print(f"Epoch {epoch + 1}/10", flush=True)
    for index in range(200):
        kept[epoch * 200 + index] = bytes(100)
"""


def test_a_frameworks_import_is_counted_and_leaves_room_for_the_samples_of_a_small_leak(tmp_path):
    (tmp_path / "job.py").write_text(AFTER_IMPORT)
    sampled, exact = (
        record(tmp_path, [pythons.frameworks(), "job.py"], flags, name=name).report("--all", "--all-stacks")
        for name, flags in [("sampled.bin", []), ("exact.bin", ["--exact"])]
    )
    leak, true_leak = sampled["findings"][0], exact["findings"][0]
    assert blamed(leak) == blamed(true_leak)
    assert leak["bytes_per_epoch"] == pytest.approx(true_leak["bytes_per_epoch"], rel=0.02)
    assert leak["error_bytes"] < 0.02 * leak["bytes_per_epoch"]
    live, truly_live = (sum(kept["bytes"] for kept in report["survivors"]) for report in (sampled, exact))
    assert live == pytest.approx(truly_live, rel=0.1)
