"""Jobs that are not steady: phases, idle time, peaks and deaths."""

import sys

import pytest
from support import native
from support.product import MIB, PROGRAMS, blamed, line_of, record

UNMARKED, PEAKS = PROGRAMS / "verdict/unmarked.py", PROGRAMS / "verdict/peaks.c"


def unmarked(folder, job, **options):
    return record(folder, [sys.executable, UNMARKED, job], **options).report()


@pytest.mark.parametrize(
    ("job", "mark"),
    [
        ("leak_then_wait", "leaks"),
        ("leak_then_evaluate", "leaks"),
        ("late_leak", "leaks"),
        ("producer_outruns_consumer", "produces"),
    ],
)
def test_a_leak_is_growing_whatever_comes_before_or_after(tmp_path, job, mark):
    report = unmarked(tmp_path, job)
    assert (report["verdict"], blamed(report["findings"][0])) == ("growing", line_of(UNMARKED, mark))


def test_lines_that_each_allocate_once_add_up(tmp_path):
    assert unmarked(tmp_path, "one_off_lines")["verdict"] == "growing"


@pytest.mark.parametrize("job", ["load_then_work", "cache_fills"])
def test_a_rise_with_level_work_after_it_is_stable(tmp_path, job):
    report = unmarked(tmp_path, job)
    assert (report["verdict"], report["reason"]) == ("stable", None)


def test_a_job_that_is_killed_in_a_surge_is_not_stable_and_its_end_names_the_line(tmp_path):
    report = unmarked(tmp_path, "killed_in_a_surge", status=137)
    assert report["verdict"] != "stable"
    assert (report["killed"]["signal"], report["killed"]["rising"], report["oom_killed"]) == (9, True, False)
    top = report["end"]["lines"][0]
    assert (blamed(top), top["bytes"]) == (line_of(UNMARKED, "surges"), pytest.approx(150 * MIB, rel=0.05))


# Exact mode splits a heap's events over several rings, and this spike spans more than one.
@pytest.mark.parametrize("flags", [[], ["--exact"]], ids=["default", "exact"])
@pytest.mark.parametrize("step", [0, 16])
def test_a_spike_inside_an_epoch_is_caught_with_its_line(tmp_path, step, flags):
    report = record(tmp_path, [native.build_once(PEAKS), step], flags).report()
    top, line = report["peak"]["lines"][0], line_of(PEAKS, "spike")
    assert (blamed(top), top["bytes"]) == (line, pytest.approx((64 + 7 * step) * MIB, rel=0.15))
    found = [(blamed(f), f["measure"], f["bytes_per_epoch"]) for f in report["findings"] if not f["minor"]]
    assert found == ([(line, "peak", pytest.approx(step * MIB, rel=0.2))] if step else [])
    assert report["verdict"] == ("growing" if step else "stable")
