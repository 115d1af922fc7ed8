"""`leakscan report`: what it reads, what it refuses, and how its text looks."""

import fcntl
import json
import os
import pty
import re
import shutil
import struct
import subprocess
import termios

import pytest
from support import leaks, native
from support.product import (
    LEAKSCAN,
    MIB,
    PROGRAMS,
    blamed,
    execute,
    leakscan,
    line_of,
    record,
    report,
    user_env,
)

FIRST, SECOND = (line_of(leaks.SOURCE, mark) for mark in ("first", "second"))


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return leaks.build(tmp_path_factory.mktemp("report"))


@pytest.fixture(scope="module")
def trace(program):
    return leaks.trace(program, 40, 1024, 256)


def on_terminal(*args, columns, env=None):
    reader, writer = pty.openpty()
    fcntl.ioctl(writer, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
    env = user_env({"TERM": "xterm", "NO_COLOR": "", **(env or {})})
    with subprocess.Popen([LEAKSCAN, *args], stdout=writer, env=env) as process:
        os.close(writer)
        shown = b""
        try:
            while True:
                shown += os.read(reader, 65536)
        except OSError:  # How a terminal says that its last writer has gone.
            os.close(reader)
    assert process.returncode == 0
    return shown.decode().replace("\r\n", "\n")


def test_the_first_screen_has_the_answer(trace):
    lines = leakscan("report", trace).stdout.splitlines()
    assert re.match(r"GROWING  leaks 40 1024 256   \+1.25 MiB/epoch   .* → .* in 38 of 40 epochs", lines[0])
    screen = "\n".join(lines[:24])
    assert re.search(r"#1  \+1 MiB/epoch   ▁.*█   80% of the growth, steady, 1 block of 1 MiB", screen)
    assert re.search(rf"your line +leaks.c:{FIRST[1]} in load_batch +keep\(malloc", screen)
    assert re.search(rf"#2  \+256 KiB/epoch.*\n +your line +leaks.c:{SECOND[1]} in log_step", screen)


def test_a_long_table_is_thinned_but_keeps_both_ends(trace):
    def epochs(*flags):
        table = leakscan("report", trace, *flags).stdout.split("Memory where")[1].split("\n\n")[0]
        return [int(row.split()[0]) for row in table.splitlines()[2:]]

    assert (len(epochs()), epochs()[0], epochs()[-1]) == (16, 1, 40)
    assert epochs("--all") == list(range(1, 41))


def test_survivors_are_listed_on_request_and_for_a_short_run(program, trace):
    start_up = "leaks.c:{}".format(line_of(leaks.SOURCE, "start-up")[1])
    assert "Still allocated" not in leakscan("report", trace).stdout
    for args in ([trace, "--all"], [leaks.trace(program, 1, 0, 0)]):
        assert start_up in leakscan("report", *args).stdout.split("Still allocated")[1]


def test_lines_that_leak_through_one_constructor_are_both_named(tmp_path):
    source = PROGRAMS / "commands/constructor.cpp"
    text = record(tmp_path, [native.build(source, tmp_path)], ["--exact"]).text()
    for mark, rate in (("forward", "1 MiB"), ("output", "512 KiB")):
        assert re.search(rf"constructor.cpp:{line_of(source, mark)[1]} in \w+\s+\+{rate}/epoch", text)


def test_source_is_quoted_only_while_it_is_what_ran(tmp_path):
    trace = leaks.trace(leaks.build(tmp_path), 10, 1024, 0)
    assert "keep(malloc" in leakscan("report", trace).stdout
    assert "keep(malloc" not in leakscan("report", trace, "--no-source").stdout
    (tmp_path / "leaks.c").write_text("edited\n" * 100)
    text = leakscan("report", trace).stdout
    assert f"leaks.c:{FIRST[1]}" in text and "edited" not in text


def test_what_counts_as_own_code_can_be_chosen(trace):
    def role(*flags):
        return report(trace, *flags)["findings"][0]["blame"]["role"]

    assert role() == "own"
    assert role("--library-code", "leaks") == "library"
    assert role("--library-code", "leaks", "--own-code", "/leaks.c") == "own"


@pytest.mark.parametrize("command", ["report", "check", "diff"])
@pytest.mark.parametrize(
    "make, cause",
    [
        (lambda path, good: None, "No such file"),
        (lambda path, good: path.touch(), "empty"),
        (lambda path, good: path.write_text("Epoch 1/3\n"), "not a leakscan trace"),
        (lambda path, good: path.write_bytes(good[:12] + b"\xff\x00\x00\x00" + good[16:]), "newer"),
        (lambda path, good: path.mkdir(), "Is a directory"),
        (lambda path, good: path.symlink_to(path), "symbolic links"),
    ],
)
def test_what_cannot_be_read_is_named_with_its_cause(trace, tmp_path, command, make, cause):
    bad = tmp_path / "bad.bin"
    make(bad, trace.read_bytes())
    done = leakscan(command, trace, bad, status=2)
    assert done.stdout == ""
    assert re.fullmatch(rf"leakscan: {re.escape(str(bad))}: .*{cause}.*; .+\n", done.stderr)


def test_a_cut_or_damaged_trace_reports_what_it_has(trace, tmp_path):
    whole = trace.read_bytes()
    at = len(whole) * 3 // 4
    flipped = whole[:at] + bytes([whole[at] ^ 1]) + whole[at + 1 :]
    for kind, content in (("cut", whole[:at]), ("damaged", flipped)):
        (tmp_path / kind).write_bytes(content)
        partial = report(tmp_path / kind)
        assert not partial["complete"] and partial["findings"][0]["bytes_per_epoch"] == MIB
        [notice] = [notice["text"] for notice in partial["notices"] if notice["kind"] == kind]
        assert notice.startswith(f"{tmp_path / kind}: ")
        first_screen = leakscan("report", tmp_path / kind).stdout.split("#1")[0]
        assert "".join(notice.split()) in "".join(first_screen.split())
        assert notice in leakscan("report", tmp_path / kind, "--format", "html").stdout
        for format in ("json", "pprof", "folded"):
            assert notice in leakscan("report", tmp_path / kind, "--format", format).stderr
        assert notice in leakscan("diff", trace, tmp_path / kind, "--format", "json").stderr


def test_from_and_to_choose_the_part_that_is_judged(trace):
    judged = report(trace, "--from", "10", "--to", "epoch 20")["judged"]
    assert 10 <= judged["first_epoch"] < 15 and judged["last_epoch"] in (20, 21)
    rows = report(trace)["timeline"]
    judged = report(trace, "--from", f"{rows[19]['seconds'] * 1000:f} ms", "--to", "1.5h")["judged"]
    assert 20 <= judged["first_epoch"] < 25 and judged["last_epoch"] == 40
    leakscan("check", trace, "--to", "2", status=3)
    assert leakscan("diff", trace, trace, "--to", "2").stdout.startswith("CANNOT TELL")
    for flags in (["--from", "1.5"], ["--from", "0"], ["--to", "5 weeks"], ["--from", "2min", "--to", "90s"]):
        assert flags[0] in leakscan("report", trace, *flags, status=2).stderr


def test_one_run_counts_once(trace, tmp_path):
    done = leakscan("report", trace, trace, shutil.copy(trace, tmp_path), "--format", "json")
    assert json.loads(done.stdout) == report(trace)
    assert done.stderr.count("left out, as the same run") == 2


def test_a_trace_can_come_from_a_pipe(trace):
    piped = execute(["sh", "-c", 'cat "$1" | "$0" report /dev/stdin --format json', LEAKSCAN, trace])
    assert json.loads(piped.stdout) == report(trace)


def test_output_never_overwrites_a_trace(trace, tmp_path):
    other = tmp_path / "other.html"
    shutil.copy(trace, other)
    for args in (["report", "-o"], ["diff", trace, "-o"], ["check", "--junit"], ["check", "--summary"]):
        assert "never overwritten" in leakscan(*args, other, trace, status=2).stderr
    assert other.read_bytes() == trace.read_bytes()
    other.write_text("an earlier report " * 10_000)
    assert leakscan("report", trace, "--format", "json", "-o", other).stdout == ""
    assert json.loads(other.read_text()) == report(trace)


def test_a_running_job_is_reported_at_once(program, tmp_path):
    trace = tmp_path / "running.bin"
    argv = [LEAKSCAN, "run", "-o", trace, "--", program, "10", "1024", "0", "0", "wait"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=user_env()) as job:
        assert job.stdout.readline() == b"ready\n"
        done = leakscan("report", trace)
        assert done.stderr == "" and "still running" in done.stdout and f"leaks.c:{FIRST[1]}" in done.stdout
        checked = leakscan("check", trace, "--max-growth", "1GiB", status=3).stdout
        assert "so far, but the job is still running" in " ".join(checked.split())
        pages = [leakscan("report", trace, "--all", "--format", form).stdout for form in ("text", "markdown")]
        for said in (" ".join(page.split()) for page in [checked, *pages]):
            assert "still running" in said and "missing" not in said and "at the end" not in said
        so_far = report(trace)
        assert (so_far["running"], so_far["runs"][0]["running"], so_far["complete"]) == (True, True, False)
    ended = report(trace)
    assert (ended["running"], ended["complete"]) == (False, True)


def test_a_report_waits_for_the_collector_of_a_job_that_has_ended(trace, tmp_path):
    whole = trace.read_bytes()
    with open(tmp_path / "closing.bin", "wb", buffering=0) as closing:
        fcntl.flock(closing, fcntl.LOCK_EX)
        closing.write(whole[: len(whole) * 3 // 4])
        argv = [LEAKSCAN, "report", closing.name, "--format", "json"]
        waiting = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        assert "waiting for its collector" in waiting.stderr.readline()
        closing.write(whole[closing.tell() :])
    assert json.loads(waiting.communicate()[0]) == report(trace)


def test_colour_is_for_terminals_that_want_it(trace):
    assert "\x1b[" in on_terminal("report", trace, columns=100)
    assert "\x1b" not in on_terminal("report", trace, columns=100, env={"NO_COLOR": "1"})
    assert "\x1b" not in leakscan("report", trace).stdout


def test_long_work_shows_its_progress_on_a_terminal(trace):
    reader, writer = pty.openpty()
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": writer}
    slow = subprocess.Popen([LEAKSCAN, "report", "/dev/stdin"], env=user_env({"TERM": "xterm"}), **streams)
    os.close(writer)
    with open(reader, "rb", buffering=0) as terminal:
        shown = b""
        while b"leakscan: reading the trace" not in shown:
            shown += terminal.read(100)
        assert slow.communicate(trace.read_bytes())[0].startswith(b"GROWING")


@pytest.mark.parametrize("columns", [40, 60, 80])
def test_text_fits_the_terminal(trace, columns):
    for args in (["report", "--all", "--stacks"], ["diff", trace], ["check", "--max-growth", "1G"]):
        text = re.sub("\x1b\\[[0-9;]*m", "", on_terminal(*args, trace, columns=columns))
        assert columns / 2 < max(map(len, text.splitlines())) <= columns


@pytest.mark.parametrize("command, status", [("report", 0), ("check", 1)])
def test_a_closed_pipe_ends_quietly_with_the_same_code(trace, command, status):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([LEAKSCAN, command, trace], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (status, b"")


def test_a_full_disk_is_an_error(trace):
    assert "No space left" in leakscan("report", trace, "-o", "/dev/full", status=2).stderr


def test_completions_are_a_script_that_bash_can_run():
    script = leakscan("completions", "bash").stdout
    complete = "COMP_WORDS=(leakscan check --max-g); COMP_CWORD=2; _leakscan leakscan --max-g check"
    assert execute(["bash"], input=f"{script}\n{complete}; echo $COMPREPLY").stdout == "--max-growth\n"


@pytest.mark.parametrize("command", ["report", "check", "diff", "completions"])
def test_help_has_examples(command):
    assert f"leakscan {command} " in leakscan(command, "--help").stdout.split("Examples:")[1]


def test_findings_keep_their_order_in_markdown(trace):
    text = leakscan("report", trace, "--format", "markdown").stdout
    assert text.startswith("## leakscan: GROWING\n")
    places = re.findall(r"- your line: `(\S+):(\d+) in", text)
    assert [(file, int(line)) for file, line in places] == list(map(blamed, report(trace)["findings"]))
