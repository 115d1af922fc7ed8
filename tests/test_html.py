"""What the HTML report says, in a real browser."""

import os
import re
import shutil
import subprocess
import sys

from playwright.sync_api import expect
from support import leaks
from support.browser import fact, flame_frame
from support.jobs import wait_until
from support.product import LEAKSCAN, leakscan, line_of, record, user_env
from support.views import (
    COMMAND,
    ENV,
    JOB,
    LARGE,
    SMALL,
    SMALL_LEAKS,
    STORED_TRACE,
    job_recording,
    rank_traces,
    sized_trace,
)

HOSTILE = '</script><!--<img src=x onerror="window.injected=1">\u202e'


def expect_on_first_screen(element, text):
    expect(element).to_contain_text(text)
    expect(element).to_be_in_viewport(ratio=1)


def open_details(page):
    for summary in page.locator("#details summary").all():
        summary.click()
    expect(page.locator("#details table")).to_have_count(page.locator("#details summary").count())


def test_the_first_screen_has_the_growth_line_holder_forecast_and_next_step(open_report, tmp_path):
    trace, stop_file = tmp_path / "trace.bin", tmp_path / "stop"
    command = [LEAKSCAN, "run", "-o", trace, "--", *COMMAND, "--until", stop_file]
    with subprocess.Popen(command, env=user_env(ENV)):
        try:
            wait_until(lambda: " 12 epochs" in leakscan("report", trace, status=None).stdout)
            leakscan("holders", trace)
            expect(open_report(trace).locator("h1")).to_contain_text("still running")
        finally:
            stop_file.touch()
    page = open_report(trace)
    cause = page.locator("#cause")
    expect_on_first_screen(page.locator("h1"), re.compile(r"^Growing by [34](\.\d+)? MiB an epoch$"))
    expect_on_first_screen(fact(cause, "your line"), LARGE)
    expect_on_first_screen(fact(cause, "held by"), re.compile(r"kept.*list of \d+ bytes"))
    expect_on_first_screen(page.locator("#sentences"), re.compile(r"Reaches .* epoch"))
    expect_on_first_screen(fact(cause, "next"), "leakscan diff")


def test_findings_quote_their_lines(open_report):
    page = open_report(job_recording().trace)
    expect(page.locator("#cause")).to_contain_text("record with --holders")
    expect(page.locator("#finding-0 .blamed")).to_have_text('    kept.append(b"x" * (3 * MIB))  # large')
    expect(page.locator("#finding-0 canvas")).to_be_visible()
    expect(page.locator("#finding-1 h3")).to_contain_text(SMALL)


def test_a_killed_job_leads_with_that_and_with_what_it_held(open_report):
    page = open_report(sized_trace(12, 8, 0, 96))
    fatal = "{}:{}".format(*line_of(leaks.SIZES, "fatal"))
    expect_on_first_screen(page.locator("h1"), "killed")
    expect_on_first_screen(page.locator("#death"), "The job was killed by signal 9")
    expect_on_first_screen(page.locator("#held-at-death dd").first, fatal)
    expect(page.get_by_label("Whole run by the clock")).to_be_checked()
    expect(page.get_by_label("At death")).to_be_checked()
    expect(flame_frame(page, fatal)).to_be_visible()

    page = open_report(STORED_TRACE)
    expect_on_first_screen(page.locator("#death"), "ran out of memory")
    expect_on_first_screen(fact(page.locator("#cause"), "held by"), "train.cache")


def test_what_was_suppressed_is_on_the_first_screen(open_report, tmp_path):
    (tmp_path / "rules").write_text("leak:load_batch\n")
    page = open_report(job_recording().trace, "--suppress", tmp_path / "rules")
    expect_on_first_screen(page.locator("#remarks"), "leak:load_batch (+3 MiB/epoch)")
    expect(page.locator("#findings")).not_to_contain_text(LARGE)


def test_a_finding_names_its_ranks_and_each_rank_is_listed_once(open_report):
    page = open_report(*rank_traces())
    expect_on_first_screen(fact(page.locator("#cause"), "grows in"), "ranks 1 and 3 of 4")
    expect(page.locator("#finding-0 > summary")).to_contain_text("ranks 1 and 3 of 4")
    page.locator("#finding-0").get_by_text("Its growth in each of 2").click()
    expect(page.locator("#finding-0 tbody tr")).to_have_text(2 * [re.compile(r"\+2 MiB/epochRank [13] on ")])
    expect(page.locator("#scope option")).to_have_text(
        ["The whole job", *(re.compile(f"^Rank {rank} on ") for rank in range(4))]
    )
    # Alone, a job has no ranks to put in a column.
    for traces in (rank_traces(), [job_recording().trace]):
        page = open_report(*traces)
        open_details(page)
        for table in page.locator("#details table").all():
            rows = table.evaluate(
                "it => [...it.tBodies[0].rows].map(row => [...row.cells].map(c => c.textContent))"
            )
            assert all(any(column) for column in zip(*rows)), rows


def test_minor_findings_are_one_line_until_it_is_opened(open_report):
    page = open_report(*rank_traces())
    expect(page.locator(".finding")).to_have_count(1)
    expect(page.locator("#folded-summary")).to_contain_text(f"{SMALL_LEAKS} minor findings, together +")
    page.locator("#folded-summary").click()
    expect(page.locator(".finding")).to_have_count(201)
    expect(page.locator(".finding h3").last).to_have_text(f"{SMALL_LEAKS + 1 - 200} smaller findings")


def test_in_a_narrow_window_nothing_is_squeezed_or_out_of_reach(open_report):
    page = open_report(*rank_traces())
    page.set_viewport_size({"width": 360, "height": 700})
    open_details(page)
    page.wait_for_function("() => document.documentElement.scrollWidth <= innerWidth")
    cells = page.locator("#details td").evaluate_all("""cells => cells.map(cell => {
      const text = new Range();
      text.selectNodeContents(cell);
      const { right, width } = cell.getBoundingClientRect();
      return { isProse: cell.matches(".prose"), lines: text.getClientRects().length, right, width };
    })""")
    prose = [cell for cell in cells if cell["isProse"]]
    assert prose and all(cell["width"] > 250 and cell["right"] <= 360 for cell in prose)
    assert max(cell["lines"] for cell in cells if not cell["isProse"]) == 1


def test_it_follows_the_systems_theme_until_told_otherwise(open_report):
    page = open_report(STORED_TRACE)
    light, dark = "rgb(245, 246, 248)", "rgb(15, 18, 23)"
    expect(page.locator("html")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Light or dark").click()
    expect(page.locator("html")).to_have_css("background-color", light)


def test_names_labels_commands_and_source_stay_text(open_report, tmp_path):
    page = open_report(record(tmp_path, [*COMMAND, HOSTILE], env=ENV).trace)
    shown = HOSTILE.replace("\u202e", "\\u{202e}")
    open_details(page)
    for place in ("#command", "#cause", "#finding-0 h3", "#flame", "#details"):
        expect(page.locator(place)).to_contain_text(shown)
    expect(page.locator("#finding-1 .blamed")).to_contain_text("</script><img src=x")
    assert page.locator("img").count() == 0
    assert page.evaluate("window.injected") is None


def test_source_is_left_out_on_request_or_once_it_has_changed(tmp_path):
    script = shutil.copy(JOB, tmp_path)
    trace = record(tmp_path, [sys.executable, script], env=ENV).trace

    def quotes(*flags):
        return "# large" in leakscan("report", trace, "--format", "html", *flags).stdout

    assert quotes()
    assert not quotes("--no-source")
    os.utime(script, (0, 0))  # Setting the time back hides no edit.
    assert not quotes()


def test_an_empty_trace_still_shows(open_report, tmp_path):
    (tmp_path / "cut.bin").write_bytes(STORED_TRACE.read_bytes()[:20])
    page = open_report(tmp_path / "cut.bin")
    expect(page.locator("h1")).to_have_text("Inconclusive")
    expect(page.locator("#timeline-caption")).to_contain_text("before its first measurement")
    expect(page.locator("input:visible, select:visible")).to_have_count(0)
