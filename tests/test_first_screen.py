"""What a report says before the reader scrolls, for each kind of run."""

import json
import re
import sys

import pytest
from support import native, views
from support.product import MIB, PROGRAMS, ROOT, leakscan, line_of, record
from support.sharing import once_per_run

HERE = PROGRAMS / "first_screen"
RUNS = HERE / "runs.py"
PACKAGE = {"PYTHONPATH": ROOT / "python"}
SIZES = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}
SIZE = rf"([\d.]+) ({'|'.join(SIZES)})"


@once_per_run
def run_of(folder, *kind):
    argv = [sys.executable, RUNS, *kind]
    return record(folder, argv, ["--exact"], env=PACKAGE, status=137 if kind == ("killed",) else 0)


def headline(text):
    return " ".join(text.split("\n\n")[0].split())


def assert_divides(said, unit):
    """The rate times the length is the rise, once any difference that is explained is taken off."""
    number, size, per = re.search(rf"\+{SIZE}/({unit})\b", said).groups()
    start, start_size, end, end_size = re.search(rf"([\d.]+)(?: (\w+))? → {SIZE}", said).groups()
    rise = float(end) * SIZES[end_size] - float(start) * SIZES[start_size or end_size]
    if per == "s":
        length, length_unit = re.search(r" in ([\d.]+) (m?s) of ", said).groups()
        length = float(length) / (1000 if length_unit == "ms" else 1)
    else:
        length = int(re.search(rf"([\d,]+) of [\d,]+ {per}s", said)[1].replace(",", ""))
    for amount, amount_size, side in re.findall(
        rf"the rise is {SIZE} (more|less) than that rate gives", said
    ):
        rise -= float(amount) * SIZES[amount_size] * (1 if side == "more" else -1)
    assert rise == pytest.approx(float(number) * SIZES[size] * length, rel=0.125), said


@pytest.mark.parametrize(
    "kind, unit, words",
    [
        (["with_minor"], "epoch", "in 10 of 12 epochs"),
        (["late"], "epoch", "in 15 of 40 epochs (your markers) it has grown at that rate since epoch 25"),
        (["one_off"], "epoch", "mostly because other lines took memory"),
        (["peaks"], "epoch", " peak "),
        (["epochs_and_steps"], "epoch", " of 80 steps"),
        (["counted", "step"], "step", " of 300 steps"),
        (["counted", "request"], "request", " of 300 requests"),
        (["killed"], "s", "would have reached"),
    ],
)
def test_the_headlines_figures_divide(kind, unit, words):
    recording = run_of(*kind)
    said = headline(recording.text())
    assert said.startswith("GROWING") and words in said
    assert_divides(said, unit)
    assert_divides(headline(recording.host.stderr), unit)


def test_so_do_those_of_several_ranks(tmp_path):
    program = native.build_once(PROGRAMS / "clusters/rank.c")
    traces = [record(tmp_path, [program], name=f"{n}.bin", env={"SLURM_PROCID": n}).trace for n in range(3)]
    text = leakscan("report", *traces).stdout
    assert_divides(headline(text), "epoch")
    assert "the sum of 3 ranks; rank 1 grows faster" in headline(text)
    assert re.findall("grows in +(.*)", text) == ["rank 1 of 3", "all 3 ranks"]


def test_suppressed_growth_explains_a_rise_that_the_rate_leaves_out(tmp_path):
    (tmp_path / "rules").write_text("leak:load_batch\n")
    said = headline(views.job_recording().text("--suppress", tmp_path / "rules"))
    assert "because the rate leaves out what you suppressed" in said
    assert_divides(said, "epoch")


def test_a_stable_job_that_rose_says_why():
    said = headline(run_of("filled").text())
    assert re.match("STABLE .* shows no trend .* other lines took memory", said) and "/epoch" not in said


def test_a_forecast_has_no_more_digits_than_the_fit_supports():
    recording = run_of("with_minor")
    exact = recording.report()["forecast"]["epoch"]
    epoch, time = re.search(r"near epoch ([\d,]+), after about (\S+) ", headline(recording.text())).groups()
    epoch = epoch.replace(",", "")
    assert len(epoch.rstrip("0")) <= 2 and int(epoch) == pytest.approx(exact, rel=0.05)
    assert re.fullmatch(r"(\d|15)0*", time)
    assert "could be as soon as epoch" in headline(run_of("rare").text())


def test_blocks_are_counted_in_whole_numbers():
    assert "one block of 8 MiB every 50 epochs" in run_of("rare").text()
    [growth] = re.findall("#1 .*", run_of("in_place").text())
    assert "block" not in growth


def test_minor_findings_take_one_line():
    recording, minor = run_of("with_minor"), "{}:{} ".format(*line_of(RUNS, "minor"))
    check = leakscan("check", recording.trace, "--max-growth", "1KiB", status=1).stdout
    for text in (recording.text().split("Memory where")[0], check):
        assert re.findall("^#\\d", text, re.MULTILINE) == ["#1"]
        [line] = [line for line in text.splitlines() if "minor finding" in line]
        assert re.match(rf"\d minor findings add \+[56][.\d]* KiB/epoch; the largest is \S*{minor}", line)
    assert re.search(f"#2 .*\n +your line +\\S*{minor}", recording.text("--all"))
    diff = leakscan("diff", recording.trace, run_of("filled").trace).stdout
    assert re.search(r"\n\d minor findings changed by -[56]", diff) and minor not in diff


def test_the_allocating_frame_names_the_thing(tmp_path):
    source, library = tmp_path / "job.c", tmp_path / "libcodec.so"
    native.build(HERE / "codec.c", tmp_path, "-shared", "-fPIC", "-g0", "-O0", name=library.name)
    source.write_text(
        "#include <leakscan.h>\nvoid *codec_call(void);\n"
        "int main(void) { for (int n = 0; n < 10; n++) { leakscan_epoch(0); codec_call(); } }"
    )
    recording = record(tmp_path, [native.build(source, tmp_path, library)], ["--exact"])
    assert re.search("allocated +codec_open_stream in libcodec.so", recording.text())


def test_an_untraced_process_is_named_only_if_it_could_matter(tmp_path):
    helper = native.build_once(HERE / "helper.c", "-static")
    job = f"""import leakscan, subprocess, sys
child = subprocess.Popen([{str(helper)!r}, sys.argv[1]], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
child.stdout.readline()
for _ in range(6): leakscan.epoch()
child.communicate()"""
    small, large = (record(tmp_path, [sys.executable, "-c", job, mib], name=mib, env=PACKAGE) for mib in "09")
    named = r"helper \(pid \d+\) was not traced: it is statically linked"
    assert re.search(named, large.text()) and re.search(named, small.text("--all"))
    assert "traced" not in small.text().split("Memory where")[0]
    assert [process["untraced"] for process in small.report()["processes"]] == [None, "static"]


def test_no_view_speaks_our_jargon():
    jargon = "kernel's|judged|floor|retained|unattributed|resident|window|reconcil|slice|collector|shim"
    traces = [run_of(*kind).trace for kind in (["one_off"], ["peaks"], ["killed"], ["counted", "step"])]
    texts = [run_of("killed").host.stderr, leakscan("diff", *traces[:2]).stdout]
    texts += [
        leakscan(command, trace, status=None).stdout for command in ("report", "check") for trace in traces
    ]
    for text in texts:
        prose = re.sub(r"\S+:\d+ in .*|\S*/\S{8,}", "", text)
        assert not re.findall(jargon, prose, re.IGNORECASE), text


def test_json_with_every_survivor_is_small_and_keeps_the_totals():
    recording = run_of("many_stacks")
    short, whole = (recording.text(flag, "--format", "json") for flag in ("--all", "--all-stacks"))
    assert len(short.encode()) < 5_000_000 < len(whole)
    short, whole = json.loads(short), json.loads(whole)

    def totals(report):
        sums = {}
        for survivor in report["survivors"]:
            key = (survivor["memory"], json.dumps(survivor["blame"]))
            size, blocks = sums.get(key, (0, 0))
            sums[key] = (size + survivor["bytes"], blocks + survivor["blocks"])
        return sums

    assert totals(short) == totals(whole) and sum(size for size, _ in totals(whole).values()) > MIB
    assert not any(survivor["rest"] for survivor in whole["survivors"])
    assert [stack for stack in short["survivors"] if not stack["rest"]][:20] == whole["survivors"][:20]
    assert {**short, "survivors": None} == {**whole, "survivors": None} and short["schema"] == 1
