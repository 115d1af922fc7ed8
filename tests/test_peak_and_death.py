"""The peak, the level and the death of a job, in the views, the gate and the diff."""

import gzip
import json
import re
import sys
from xml.etree import ElementTree

import pytest
from support import leaks
from support.product import MIB, ROOT, leakscan, line_of, record

MODEL, SCRATCH, FATAL = (
    "{}:{} ".format(*line_of(leaks.SIZES, mark)) for mark in ("model", "scratch", "fatal")
)
KILLED = "the job was killed by signal 9"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("sizes")


@pytest.fixture(scope="module")
def small(folder):
    return leaks.sized_trace(folder, 12, 8, 0)


@pytest.fixture(scope="module")
def large(folder):
    return leaks.sized_trace(folder, 12, 96, 0)


@pytest.fixture(scope="module")
def spiky(folder):
    return leaks.sized_trace(folder, 12, 8, 96)


@pytest.fixture(scope="module")
def killed(small):
    return record(small.parent, [small.with_name("sizes"), 12, 8, 0, 96], ["--exact"], status=137)


def first_screen(text):
    return " ".join(" ".join(text.splitlines()[:24]).split())


def test_a_stable_job_mentions_its_peak_only_if_that_stands_out(small, spiky):
    assert "peaks at" not in leakscan("report", small).stdout
    screen = first_screen(leakscan("report", spiky).stdout)
    assert re.match(f"STABLE .* peaks at 10\\d MiB .* in epoch 6, up from .* MiB: \\S*{SCRATCH}", screen)


def test_what_a_leak_adds_in_the_last_epoch_is_not_called_a_peak(tmp_path):
    text = leakscan("report", leaks.trace(leaks.build(tmp_path), 6, 32 << 10, 0, 0)).stdout
    assert text.startswith("GROWING") and "peaks at" not in text


def test_a_limit_on_the_peak_catches_a_spike_and_names_its_line(small, spiky):
    leakscan("check", small, "--max-peak", "64 MiB")
    assert SCRATCH in leakscan("check", spiky, "--max-peak", "64 MiB", status=1).stdout
    leakscan("check", spiky, "--max-peak", "128MiB")
    leakscan("check", spiky, "--max-peak", "1MiB/epoch", status=2)


def test_a_baseline_fails_a_job_that_is_far_larger(small, large, spiky):
    leakscan("check", small, "--baseline", large)
    for trace, figure, line in ((large, "usual size", MODEL), (spiky, "peak", SCRATCH)):
        text = leakscan("check", trace, "--baseline", small, status=1).stdout
        assert (
            re.search(f"the {figure}, [\\d.]+ → [\\d.]+ MiB since the baseline, is over", text)
            and line in text
        )


def test_diff_shows_the_change_in_peak_and_level(small, spiky):
    for format in ("text", "markdown"):
        text = leakscan("diff", small, spiky, "--format", format).stdout
        assert "STABLE BUT LARGER" in text.splitlines()[0] and SCRATCH in text
        assert re.search(r"peak [\d.]+ → 10\d MiB \(\+9\d", text)
    diff = json.loads(leakscan("diff", small, spiky, "--format", "json").stdout)
    assert (diff["peak"]["larger"], diff["level"]["larger"]) == (True, False)
    assert diff["peak"]["change_bytes"] == pytest.approx(96 * MIB, rel=0.05)


def test_every_view_of_a_killed_job_leads_with_what_it_held(killed, small, tmp_path):
    trace, junit = killed.trace, tmp_path / "memory.xml"
    commands = [
        ["report", trace],
        ["report", trace, "--format", "markdown"],
        ["watch", trace],
        ["diff", small, trace],
        ["check", trace, "--junit", junit],
    ]
    texts = [leakscan(*command, status=None).stdout for command in commands]
    texts += [killed.host.stderr, ElementTree.parse(junit).find("testsuite/testcase")[0].get("message")]
    for text in texts:
        assert re.search(f"{KILLED}.* rising.*at death.*{FATAL}", first_screen(text))
        assert "out of memory" not in text

    folded = leakscan("report", trace, "--format", "folded")
    assert KILLED in folded.stderr
    assert FATAL in max(folded.stdout.splitlines(), key=lambda line: int(line.split()[-1]))
    leakscan("report", trace, "--format", "pprof", "-o", tmp_path / "profile")
    profile = gzip.decompress((tmp_path / "profile").read_bytes())
    assert KILLED.encode() in profile and b"end_space" in profile


def test_a_job_that_was_killed_while_rising_passes_no_rule(killed):
    for rule in ([], ["--max-growth", "1TiB"], ["--max-peak", "1TiB"], ["--baseline", killed.trace]):
        assert leakscan("check", killed.trace, *rule, status=None).returncode in (1, 3)


def test_a_growing_peak_is_a_finding_that_fails_the_gate(tmp_path):
    job = "import leakscan\nfor n in range(1, 13):\n leakscan.epoch(); len(b'x' * (n << 22))"
    trace = record(tmp_path, [sys.executable, "-c", job], env={"PYTHONPATH": ROOT / "python"}).trace
    text = leakscan("check", trace, "--max-growth", "1MiB", status=1).stdout
    assert re.search(r"#1  \+(4|3\.9|4\.0)\d* MiB/epoch.* only at the peak", text)
    leakscan("check", trace, "--baseline", trace)
