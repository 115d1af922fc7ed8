"""Every release reads the traces and baselines that earlier ones stored.

The trace's records are listed in crates/formats/trace/tests/hostile/sample.rs.
"""

import gzip
import json

import pytest
from support import leaks
from support.product import KIB, MIB, ROOT, blamed, leakscan, report

TRACE, BASELINE = ROOT / "tests/data/trace-v1.bin", ROOT / "tests/data/baseline-schema1.json"


def test_a_trace_of_version_1_gives_its_figures():
    found = report(TRACE)
    assert (found["verdict"], found["complete"], found["oom_killed"]) == ("growing", True, True)
    assert (found["epochs"]["source"], found["epochs"]["count"]) == ("keras", 12)
    assert [(blamed(finding), finding["bytes_per_epoch"]) for finding in found["findings"]] == [
        (("train.py", 52), 3 * MIB),
        (("decode.c", 7), MIB),
    ]
    assert found["findings"][0]["holder"]["path"] == "train.cache"
    assert [process["exit"] for process in found["processes"][:2]] == [{"signal": 9}, {"code": 3}]
    # 100 MiB at the start and 4 MiB an epoch make 1 GiB.
    assert found["forecast"]["epoch"] == 231


@pytest.mark.parametrize("format", ["text", "html", "markdown", "pprof", "folded"])
def test_every_view_shows_it(format, tmp_path):
    leakscan("report", TRACE, "--format", format, "-o", tmp_path / "view")
    view = (tmp_path / "view").read_bytes()
    assert b"batches" in (gzip.decompress(view) if format == "pprof" else view)


def test_a_baseline_of_schema_1_still_excuses_its_own_findings_alone(tmp_path):
    # The stored job ran out of memory, so at best the gate cannot tell.
    text = " ".join(leakscan("check", TRACE, "--baseline", BASELINE, status=3).stdout.split())
    assert text.count("allowed, but the job ran out of memory") == 3
    smaller = json.loads(BASELINE.read_text())
    del smaller["findings"][1]
    (tmp_path / "smaller.json").write_text(json.dumps(smaller))
    assert "decode.c:7" in leakscan("check", TRACE, "--baseline", tmp_path / "smaller.json", status=1).stdout


def test_an_unchanged_job_passes_a_baseline_of_the_first_release(tmp_path):
    """That baseline has no peak. It is of `sizes 12 32 0`."""
    baseline = ROOT / "tests/data/baseline-schema1-sizes.json"
    leakscan("check", leaks.sized_trace(tmp_path, 12, 32, 0), "--baseline", baseline)
    leakscan("check", leaks.sized_trace(tmp_path, 12, 128, 0), "--baseline", baseline, status=1)


def test_a_recording_of_the_first_release_gates_as_it_did():
    """That release recorded a C loop that keeps 1 MiB an epoch, and saved this report of it."""
    trace, baseline = ROOT / "tests/data/recorded-v1.bin", ROOT / "tests/data/recorded-v1.json"
    found, saved = report(trace), json.loads(baseline.read_text())
    assert found["processes"] == [
        now | then for now, then in zip(found["processes"], saved["processes"], strict=True)
    ]
    for key in ("verdict", "complete", "epochs", "judged"):
        assert found[key] == (found[key] | saved[key] if isinstance(saved[key], dict) else saved[key])
    assert [(blamed(f), f["bytes_per_epoch"]) for f in found["findings"]] == [(("job.c", 9), MIB)]
    leakscan("check", trace, "--baseline", baseline)
    leakscan("check", trace, "--max-growth", "1MiB", "--max-peak", "32MiB")
    leakscan("check", trace, "--max-growth", "1023KiB", status=1)


def test_a_recording_from_aarch64_counts_that_machines_pages():
    """Each epoch kept 1 MiB, and wrote one byte of a new mapping. Pages had 64 KiB."""
    findings = report(ROOT / "tests/data/recorded-aarch64.bin")["findings"]
    assert [(blamed(it), it["bytes_per_epoch"], it["holder"]["path"]) for it in findings] == [
        (("job.c", 9), MIB, "kept → array"),
        (("job.c", 10), 64 * KIB, None),
    ]


def test_no_key_of_schema_1_is_gone():
    def keys(value):
        if isinstance(value, list):
            return {key for item in value for key in keys(item)}
        items = value.items() if isinstance(value, dict) else ()
        return {(name, *key) for name, item in items for key in [(), *keys(item)]}

    assert keys(json.loads(BASELINE.read_text())) <= keys(report(TRACE))
