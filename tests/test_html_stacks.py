"""The HTML report's flame graphs: of the growth, the peak and the last moment."""

import re

import pytest
from playwright.sync_api import expect
from support import leaks
from support.browser import flame_frame
from support.product import KIB, MIB, line_of
from support.views import LARGE, SMALL, SMALL_LEAKS, job_recording, rank_traces, sized_trace

MATCH = "var(--frame-match)"


def rates_in(element):
    rates = re.findall(r"([+-][\d.]+) (\w+)/epoch", element.inner_text())
    return [float(amount) * {"B": 1, "KiB": KIB, "MiB": MIB}[unit] for amount, unit in rates]


def test_the_total_equals_that_of_the_findings_or_the_difference_is_explained(open_report):
    page = open_report(*rank_traces())
    total, explanation = page.locator("#findings-total"), page.locator("#flame-sum")
    small = sum(100 + line for line in range(SMALL_LEAKS))

    def expect_sums(ranks, leaking):
        """Findings that the page does not list count too."""
        grown, shrunk = ranks * small + leaking * 3 * MIB, leaking * -MIB
        assert rates_in(total) == pytest.approx([grown + shrunk], rel=0.005)
        assert rates_in(page.locator("#flame-detail")) == pytest.approx([grown], rel=0.005)
        explained = [grown, shrunk, grown + shrunk] if leaking else [grown]
        assert rates_in(explanation) == pytest.approx(explained, rel=0.005)

    expect_sums(4, 2)
    page.locator("#last").press("ArrowLeft")
    expect_sums(4, 2)
    page.locator("#scope").select_option(index=2)
    expect_sums(1, 1)
    page.locator("#scope").select_option(index=1)
    expect_sums(1, 0)
    expect(explanation).to_contain_text("as the findings do")


def test_the_search_finds_every_label_and_points_to_hidden_frames(open_report):
    page = open_report(job_recording().trace)
    search, matches = page.get_by_label("Search the stacks"), page.locator("#matches")
    expect(flame_frame(page, "log_metrics")).to_be_visible()
    for frame in page.locator("#flame g").all():
        expect(frame.locator("div")).not_to_be_empty()
        search.fill(frame.locator("div").inner_text())
        expect(frame.locator("rect")).to_have_attribute("fill", MATCH)
    for text in ("LOG_metrics", f"{SMALL} in log_metrics"):
        search.fill(text)
        expect(matches).to_have_text(re.compile(r"^1 frame: \+1(\.0\d)? MiB/epoch \(25%\)$"))
    search.fill("(nothing*")
    expect(matches).to_have_text("No match")

    page.get_by_label("Native frames").check()
    native = page.locator("#flame g").nth(1)
    expect(native.locator("rect")).to_have_attribute("fill", re.compile("runtime|native"))
    label = native.get_attribute("name")
    page.get_by_label("Native frames").uncheck()
    search.fill(label)
    expect(matches).to_have_text(re.compile(r"^Show \d+ match(es)? in native frames$"))
    matches.get_by_role("button").click()
    expect(flame_frame(page, label).first).to_have_attribute("fill", MATCH)

    # Frames that stand for no code have only a label.
    page = open_report(*rank_traces())
    search.fill("smaller findings")
    expect(flame_frame(page, "smaller findings")).to_have_attribute("fill", MATCH)


def test_enter_steps_through_the_matches_and_the_zoom_stays(open_report):
    page = open_report(job_recording().trace)
    search, detail = page.get_by_label("Search the stacks"), page.locator("#flame-detail")
    search.fill(" in lo")
    for key, line in (("Enter", LARGE), ("Enter", SMALL), ("Enter", LARGE), ("Shift+Enter", SMALL)):
        search.press(key)
        expect(detail).to_contain_text(line)

    flame_frame(page, "log_metrics").click()
    for change in (
        lambda: search.fill("job.py"),
        lambda: search.press("Enter"),
        page.get_by_label("Native frames").check,
        lambda: page.locator("#last").press("ArrowLeft"),
        page.get_by_role("button", name="Light or dark").click,
        page.get_by_label("Native frames").uncheck,
    ):
        change()
        expect(flame_frame(page, "log_metrics")).to_have_count(1)
        expect(flame_frame(page, "load_batch")).to_have_count(0)
    expect(page.locator("#matches")).to_contain_text("outside the zoom")
    page.get_by_role("button", name="Zoom out").click()
    expect(flame_frame(page, "load_batch")).to_have_count(1)


def test_the_keyboard_walks_and_zooms(open_report):
    page = open_report(job_recording().trace)
    page.locator("#flame").focus()
    for _ in range(3):
        page.keyboard.press("ArrowDown")
    expect(page.locator("#flame-detail")).to_contain_text(LARGE)
    page.keyboard.press("Enter")
    expect(flame_frame(page, "log_metrics")).to_have_count(0)
    page.keyboard.press("Escape")
    expect(flame_frame(page, "log_metrics")).to_have_count(1)


def test_the_peak_and_the_last_moment_each_have_their_lines_and_stacks(open_report):
    page = open_report(sized_trace(12, 8, 64), "--all")
    scratch, model = ("{}:{}".format(*line_of(leaks.SIZES, mark)) for mark in ("scratch", "model"))
    for name, line, size, other in (("At the peak", scratch, 64, model), ("At the end", model, 8, scratch)):
        page.get_by_label(name).check()
        expect(page.locator("#moment-lines dt").first).to_have_text(f"{size} MiB")
        expect(page.locator("#moment-lines dd").first).to_contain_text(line)
        flame_frame(page, line).hover()
        expect(page.locator("#flame-detail")).to_have_text(re.compile(f"^{size} MiB"))
        expect(flame_frame(page, other)).to_have_count(0)
    page.get_by_label("Not freed").check()
    expect(flame_frame(page, model)).to_be_visible()
