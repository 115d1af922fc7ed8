"""`leakscan check` and `leakscan diff`, with baselines and suppression files."""

import json
import re
import sys
from xml.etree import ElementTree

import pytest
from support import leaks
from support.product import KIB, MIB, PROGRAMS, ROOT, blamed, leakscan, line_of, record, report

FIRST, SECOND, MAPPED = (line_of(leaks.SOURCE, mark) for mark in ("first", "second", "mapped"))
PASSED, FAILED, TROUBLE, CANNOT_TELL = range(4)
MOVED = 4


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return leaks.build(tmp_path_factory.mktemp("checkout"))


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """In another folder, with the first leak on the line that the second had."""
    assert FIRST[1] + MOVED == SECOND[1]
    return leaks.build(tmp_path_factory.mktemp("elsewhere"), MOVED)


@pytest.fixture(scope="module")
def leaky(program):
    return leaks.trace(program, 12, 1024, 0, 512)


@pytest.fixture(scope="module")
def clean(program):
    return leaks.trace(program, 12, 0, 0)


@pytest.fixture(scope="module")
def short(program):
    return leaks.trace(program, 1, 1024, 0)


@pytest.fixture(scope="module")
def baseline(leaky):
    path = leaky.with_name("baseline.json")
    leakscan("report", leaky, "--format", "json", "-o", path)
    return path


def check(*args, status):
    done = leakscan("check", *args, status=status)
    return done.stdout + done.stderr


def unwrapped(text):
    return " ".join(text.split())


def place(line, moved=0):
    return f"{line[0]}:{line[1] + moved} "


def test_with_no_limit_the_verdict_decides(leaky, clean):
    assert re.match(f"FAILED.*{place(FIRST)}.*{place(MAPPED)}", check(leaky, status=FAILED), re.DOTALL)
    assert check(clean, status=PASSED).startswith("PASSED")


@pytest.mark.parametrize(
    "limit, status",
    [
        ("1.5MiB", PASSED),
        ("1572863", FAILED),
        ("1.5 MB", FAILED),
        ("1536K/epoch", PASSED),
        ("heap=1mib", PASSED),
        ("heap=1023k", FAILED),
        ("mapping=511k", FAILED),
        ("pinned=0", PASSED),
        ("1MiB/h", FAILED),
        ("1PiB/s", PASSED),
        ("+1.5 MiB/epoch", PASSED),
        ("+1.25 MiB/epoch ± 20 KiB", FAILED),
        ("-1 MiB/epoch", TROUBLE),
        ("1MiB/", TROUBLE),
        ("1MiB/fortnight", TROUBLE),
        ("lots", TROUBLE),
    ],
)
def test_limits(leaky, limit, status):
    check(leaky, "--max-growth", limit, status=status)


def test_a_limit_in_a_unit_that_the_job_lacks_says_what_to_write(leaky):
    text = unwrapped(check(leaky, "--max-growth", "1GiB/step", status=CANNOT_TELL))
    assert 'counted no "step"' in text and "use --max-growth SIZE/epoch or" in text


def test_a_limit_per_epoch_is_never_held_against_a_window_of_time(tmp_path):
    job = "import time\nkept = []\nfor _ in range(150): kept.append(b'x' * 200000); time.sleep(0.02)"
    trace = record(tmp_path, [sys.executable, "-c", job]).trace
    assert "use --max-growth SIZE/h" in unwrapped(check(trace, "--max-growth", "1GiB", status=CANNOT_TELL))
    check(trace, "--max-growth", "1GiB/s", status=PASSED)


def test_a_limit_on_one_kind_names_only_its_lines(leaky):
    text = check(leaky, "--max-growth", "1G", "--max-growth", "mapping=0", status=FAILED)
    assert place(MAPPED) in text and place(FIRST) not in text


def test_nothing_passes_on_no_evidence(short, clean, leaky, baseline, tmp_path):
    cut, header = tmp_path / "cut.bin", tmp_path / "header.bin"
    cut.write_bytes(clean.read_bytes()[:-1])
    header.write_bytes(clean.read_bytes()[:16])
    for trace in ([short], [cut], [header], [clean, "--warmup", "11"]):
        for rule in ([], ["--max-growth", "1G"], ["--max-growth", "1G/s"], ["--baseline", baseline]):
            assert check(*trace, *rule, status=CANNOT_TELL).startswith("CANNOT TELL")
    cut.write_bytes(leaky.read_bytes()[:-1])
    check(cut, status=FAILED)


def test_a_baseline_follows_moved_lines_into_another_checkout(moved, baseline):
    check(leaks.trace(moved, 20, 1100, 0, 512), "--baseline", baseline, status=PASSED)

    worse = leaks.trace(moved, 12, 1536, 0, 512)
    text = check(worse, "--baseline", baseline, status=FAILED)
    assert place(FIRST, MOVED) in text and place(MAPPED, MOVED) not in text
    for tolerance, status in (("60%", PASSED), ("40%", FAILED), ("512k", PASSED), ("500k", FAILED)):
        check(worse, "--baseline", baseline, "--tolerance", tolerance, status=status)


def test_a_fix_does_not_hide_a_new_leak_from_the_baseline(moved, baseline):
    text = check(leaks.trace(moved, 12, 0, 256), "--baseline", baseline, status=FAILED)
    assert place(SECOND, MOVED) in text and "this is new" in text


def test_a_longer_run_passes_with_the_leak_that_its_baseline_accepts(program, baseline):
    text = check(leaks.trace(program, 100, 1024, 0, 512), "--baseline", baseline, status=PASSED)
    assert "the peak, " in text and "the usual size, " in text


def test_every_finding_is_compared_however_many_there_are(tmp_path):
    def trace(*args):
        command = [sys.executable, PROGRAMS / "commands/many_leaks.py", *args]
        name = "-".join(map(str, args))
        return record(tmp_path, command, ["--exact"], name=name, env={"PYTHONPATH": ROOT / "python"}).trace

    before, more = trace(300, 0, 1), trace(300, 40, 2)
    check(trace(300, 0, 2), "--baseline", before, status=PASSED)
    new_lines = set(range(302, 342))
    named = re.findall(r"lines.py:(\d+) in step", check(more, "--baseline", before, status=FAILED))
    assert set(map(int, named)) == new_lines
    diff = json.loads(leakscan("diff", before, more, "--format", "json").stdout)
    assert {line for file, line in map(blamed, diff["new"]) if file == "lines.py"} == new_lines
    assert len(diff["unchanged"]) >= 300
    assert len(leakscan("report", more).stdout.splitlines()) < 150
    assert leakscan("report", more, "--format", "html").stdout.count('"minor":') <= 210


def test_runs_that_count_the_same_work_are_compared_per_unit(baseline, tmp_path):
    def saved(steps):
        """The same growth in each epoch, with that many steps in one."""
        path = tmp_path / f"{steps}.json"
        work = {"unit": "step", "count": 12 * steps, "per_epoch": steps}
        path.write_text(json.dumps({**json.loads(baseline.read_text()), "work": work}))
        return path

    text = leakscan("diff", saved(8), saved(4)).stdout
    assert text.startswith("STILL GROWING  +192 KiB/step → +384 KiB/step")
    diff = json.loads(leakscan("diff", saved(8), saved(4), "--format", "json").stdout)
    assert (diff["compared_per"], diff["changed"][0]["change_bytes_per_unit"]) == ("work", 128 * KIB)


def test_a_job_that_counts_its_work_is_shown_and_gated_per_unit(tmp_path):
    def trace(count):
        command = [sys.executable, PROGRAMS / "commands/batches.py", count, "batch"]
        return record(tmp_path, command, name=f"{count}.bin", env={"PYTHONPATH": ROOT / "python"}).trace

    short, long = trace(300), trace(600)
    text = unwrapped(leakscan("report", long).stdout)
    assert re.match(r"GROWING .* \+6[3-5][.\d]* KiB/batch .* of 600 batches .* near batch [\d,]+", text)
    check(long, "--max-growth", "70KiB/batch", status=PASSED)
    check(long, "--max-growth", "58KiB/batches", status=FAILED)
    for limit in ("1GiB", "1GiB/step"):
        text = unwrapped(check(long, "--max-growth", limit, status=CANNOT_TELL))
        assert "use --max-growth SIZE/batch" in text
    assert "/batch" in check(long, "--baseline", short, status=PASSED)


def test_an_incomplete_baseline_is_named(leaky, tmp_path):
    cut, saved = tmp_path / "cut.bin", tmp_path / "saved.json"
    cut.write_bytes(leaky.read_bytes()[:-1])
    leakscan("report", cut, "--format", "json", "-o", saved)
    for path in (cut, saved):
        warning = leakscan("check", leaky, "--baseline", path).stderr
        assert f"the baseline {path} is incomplete: {cut}: the trace was not closed" in warning


def test_input_past_a_limit_is_refused(clean, tmp_path):
    huge, crowded, rules = tmp_path / "huge.json", tmp_path / "crowded.json", tmp_path / "rules"
    with open(huge, "wb") as file:
        file.truncate(300_000_000)
    crowded.write_text('{"schema": 1, "verdict": "stable", "findings": [' + "{}," * 2_000_000 + "{}]}")
    rules.write_text("".join(f"leak:f{number}\n" for number in range(10_001)))
    for flag, path, limit in (
        ("--baseline", huge, "256 MiB"),
        ("--baseline", crowded, "2000000 JSON objects"),
        ("--suppress", huge, "4 MiB"),
        ("--suppress", "/dev/zero", "4 MiB"),
        ("--suppress", rules, "10000 rules"),
    ):
        assert re.match(f"leakscan: {path}: .*at most {limit}", check(clean, flag, path, status=TROUBLE))


def test_the_longest_label_that_is_recorded_is_the_longest_that_is_accepted(program):
    label = "x" * 4096
    trace = leaks.trace(program, 12, 0, 0, 0, label + "y", name="long-label.bin")
    check(trace, "--label", label, status=PASSED)
    assert "--label has 4097 bytes" in check(trace, "--label", label + "y", status=TROUBLE)


def test_a_baseline_can_be_a_trace_or_come_from_a_pipe(leaky, baseline):
    check(leaky, "--baseline", leaky, status=PASSED)
    leakscan("check", leaky, "--baseline", "/dev/stdin", input=baseline.read_text())


def saved_again(text):
    """The same text as other editors and shells save it."""
    crlf = text.replace("\n", "\r\n")
    padded = "\n \n" + "".join(f" \t{line}  \n\n" for line in text.splitlines())
    return [crlf.encode("utf-8-sig"), crlf.encode("utf-16"), padded.encode(), text.strip().encode()]


def test_line_endings_and_encodings_change_nothing(leaky, baseline, tmp_path):
    path = tmp_path / "file"
    for flag, text in (("--baseline", baseline.read_text()), ("--suppress", "leak:load_*\nleak:map_shard\n")):
        path.write_text(text)
        expected = check(leaky, flag, path, status=PASSED)
        for content in saved_again(text):
            path.write_bytes(content)
            assert check(leaky, flag, path, status=PASSED) == expected


@pytest.mark.parametrize(
    "flag, text, cause",
    [
        ("--suppress", "# rules\r\n\r\nrace:a\r\n", "line 3"),
        ("--suppress", None, "No such file"),
        ("--baseline", None, "No such file"),
        ("--baseline", "", "empty"),
        ("--baseline", '{\n"schema": 1,\n"findings": [,]}', "line 3"),
        ("--baseline", '{"schema": 1}', "not a leakscan report"),
        ("--baseline", '{"schema": 99, "verdict": "stable", "findings": []}', "newer"),
        ("--baseline", '{"schema": 1, "verdict": "stable",\n"findings": [{"error_bytes": "x"}]}', "line 2"),
        ("--baseline", '{"schema": 1, "verdict": "inconclusive", "findings": []}', "too short"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(clean, tmp_path, flag, text, cause):
    path = tmp_path / "file.json"
    if text is not None:
        path.write_text(text)
    assert re.match(f"leakscan: {path}: .*{cause}", check(clean, flag, path, status=TROUBLE))


def test_suppressed_growth_is_totalled_and_unused_rules_are_listed(leaky, tmp_path):
    rules = tmp_path / "rules"
    rules.write_text("leak:load_batch\nleak:libnothing.so\n")
    assert list(map(blamed, report(leaky, "--suppress", rules)["findings"])) == [MAPPED]
    text = check(leaky, "--suppress", rules, "--max-growth", "512k", status=PASSED)
    assert "Suppressed +1 MiB/epoch" in text and "Unused suppression rules: leak:libnothing.so" in text


def test_junit_has_a_case_for_each_rule_and_the_summary_is_appended(leaky, short, tmp_path):
    junit, summary = tmp_path / "memory.xml", tmp_path / "summary.md"
    summary.write_text("An earlier step.")
    files = ["--junit", junit, "--summary", summary]
    check(leaky, "--max-growth", "1G", "--max-growth", "heap=0", *files, status=FAILED)
    suite = ElementTree.parse(junit).find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["2", "1", "0"]
    assert [case[0].tag for case in suite] == ["system-out", "failure"]
    assert place(FIRST) in suite[1][0].text
    assert summary.read_text().startswith("An earlier step.\n## leakscan: FAILED\n")
    assert place(FIRST) in summary.read_text()

    check(short, *files, status=CANNOT_TELL)
    assert ElementTree.parse(junit).find("testsuite/testcase/error").get("message")


def test_diff_says_what_was_fixed_what_is_new_and_what_changed(leaky, baseline, moved):
    after = leaks.trace(moved, 12, 2048, 256)
    for before in (leaky, baseline):
        diff = json.loads(leakscan("diff", before, after, "--format", "json").stdout)
        found = {
            status: [
                (change["blame"]["function"], change["change_bytes_per_epoch"]) for change in diff[status]
            ]
            for status in ("fixed", "new", "changed", "unchanged")
        }
        assert found == {
            "fixed": [("map_shard", -512 * KIB)],
            "new": [("log_step", 256 * KIB)],
            "changed": [("load_batch", MIB)],
            "unchanged": [],
        }
    text = leakscan("diff", leaky, after).stdout
    assert text.startswith("STILL GROWING  +1.5 MiB/epoch → +2.25 MiB/epoch")
    assert re.findall(r"^(\w+) .*\n +your line +(\S+ )", text, re.MULTILINE) == [
        ("new", place(SECOND, MOVED)),
        ("worse", place(FIRST, MOVED)),
        ("fixed", place(MAPPED)),
    ]


def test_diff_claims_no_fix_from_a_run_too_short_to_show_one(leaky, clean, short):
    assert leakscan("diff", leaky, clean, "--format", "markdown").stdout.startswith("## leakscan: FIXED")
    assert leakscan("diff", leaky, short).stdout.startswith("CANNOT TELL")
    diff = json.loads(leakscan("diff", leaky, short, "--format", "json").stdout)
    assert (len(diff["fixed"]), len(diff["unknown"])) == (0, 2)
