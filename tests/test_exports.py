"""The formats of other tools. Folded stacks also go through inferno, in that view's own test."""

import re

import pytest
from support import pythons
from support.product import execute, leakscan
from support.views import LARGE, SMALL, job_recording


@pytest.fixture
def recording():
    return job_recording()


def pprof(folder, recording, report_flags, *flags):
    """Each line's cumulative bytes, as Go's pprof sums them."""
    profile = folder / "profile.pb.gz"
    leakscan("report", recording.trace, "--format", "pprof", "-o", profile, *report_flags)
    done = execute([pythons.go(), "tool", "pprof", "-top", "-lines", "-unit=B", *flags, profile])
    assert done.stderr == ""
    lines = re.findall(r"(\d+)B +[\d.]+% +(\S+) \S*/(\S+:\d+)$", done.stdout, re.MULTILINE)
    return {(function, place): int(size) for size, function, place in lines}


def test_pprof_reads_the_growth_of_each_line(tmp_path, recording):
    large, small = [finding["bytes_per_epoch"] for finding in recording.report()["findings"][:2]]
    read = pprof(tmp_path, recording, [])
    assert read["load_batch", LARGE] == pytest.approx(large, abs=16)
    assert read["log_metrics", SMALL] == pytest.approx(small, abs=16)


def test_pprof_reads_survivors_beside_the_growth(tmp_path, recording):
    growth = pprof(tmp_path, recording, ["--all"], "-sample_index=growth_space")["load_batch", LARGE]
    assert pprof(tmp_path, recording, ["--all"])["load_batch", LARGE] == pytest.approx(12 * growth, rel=0.01)


def test_folded_stacks_run_from_the_outermost_frame_and_add_up(recording):
    lines = leakscan("report", recording.trace, "--format", "folded").stdout.splitlines()
    stacks = {stack: int(size) for stack, size in (line.rsplit(" ", 1) for line in lines)}
    assert re.search(f"in <module>;.*in main;.*{LARGE} in load_batch", max(stacks, key=stacks.get))
    assert sum(stacks.values()) == pytest.approx(recording.report()["growth"]["bytes_per_epoch"], rel=0.001)
