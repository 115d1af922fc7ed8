"""The kernel's figures: in a job too large to wait for them, from an older kernel, and in a sandbox."""

import pytest
from support.gvisor import record_in_sandbox
from support.native import build_once
from support.product import MIB, PROGRAMS, blamed, leakscan, line_of, record

HERE = PROGRAMS / "kernel"
# Its 13 processes have more than 3 GiB resident between them.
LARGE = [256, 12]


def on_kernel(name):
    return {"LD_PRELOAD": build_once(HERE / "other_kernel.c", "-shared", "-fPIC"), "OTHER_KERNEL": name}


def copying(folder, *arguments, env=None):
    return record(folder, [build_once(HERE / "copying.c"), *arguments], env=env)


def assert_copies(report, rate, tolerance):
    assert (report["verdict"], report["complete"]) == ("growing", True)
    assert report["findings"][0]["cause"] == "copy-on-write"
    assert report["growth"]["bytes_per_epoch"] == pytest.approx(rate, rel=tolerance)


def test_a_large_job_never_waits_for_a_walk_of_its_pages_nor_passes_without_one(tmp_path):
    recording = copying(tmp_path, *LARGE, 1024, env=on_kernel("stuck"))
    assert recording.host.stdout == ""
    report = recording.report()
    assert (report["verdict"], report["complete"], report["epochs"]["count"]) == ("inconclusive", False, 10)
    assert "what forked workers copied" in report["reason"]
    assert any("not counted up to the end" in notice["text"] for notice in report["notices"])
    leakscan("check", recording.trace, "--max-growth", "100MiB", status=3)


def test_page_faults_show_without_a_walk_that_nothing_was_copied(tmp_path):
    report = copying(tmp_path, *LARGE, 0, env=on_kernel("stuck")).report()
    assert (report["verdict"], report["complete"]) == ("stable", True)


def test_a_large_jobs_copies_are_counted_while_it_runs(tmp_path):
    assert_copies(copying(tmp_path, *LARGE, 1024, "patient").report(), 12 * MIB, 0.25)


@pytest.mark.parametrize("kernel", ["4.18", "3.10"])
def test_copies_are_counted_without_pss_anon(tmp_path, kernel):
    assert_copies(copying(tmp_path, 64, 2, 2048, env=on_kernel(kernel)).report(), 4 * MIB, 0.05)


def test_gvisor_hides_copies_and_the_job_is_not_called_stable(tmp_path):
    report, _ = record_in_sandbox(tmp_path, [build_once(HERE / "copying.c"), "64", "2", "2048"], bare=False)
    assert (report["verdict"], report["complete"]) == ("inconclusive", False)
    assert any("does not say which pages are shared" in notice["text"] for notice in report["notices"])


def test_without_a_pagemap_only_touched_pages_count(tmp_path):
    source = HERE / "partly_touched.c"
    report, _ = record_in_sandbox(tmp_path, [build_once(source)], bare=False)
    [finding] = report["findings"]
    assert blamed(finding) == line_of(source, "touched")
    assert finding["bytes_per_epoch"] == pytest.approx(4 * MIB, rel=0.05)
    assert [blamed(finding) for finding in report["reserved"]] == [line_of(source, "reserved")]
    assert any("no pagemap" in notice["text"] for notice in report["notices"])


def test_a_process_whose_main_thread_has_ended_is_still_measured(tmp_path):
    report = record(tmp_path, [build_once(HERE / "leaderless.c")]).report()
    assert report["verdict"] == "growing"
    assert report["reconciliation"]["kernel"] == pytest.approx(4 * MIB, rel=0.05)
