"""The HTML report, in a real browser."""

import os
import re
import shutil
import sys

import pytest
from playwright.sync_api import expect, sync_playwright
from support import leaks, pythons
from support.product import leakscan, line_of, record
from support.views import COMMAND, ENV, JOB, LARGE, SMALL

HOSTILE = '</script><!--<img src=x onerror="window.injected=1">\u202e'
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]

expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
def browser():
    found = shutil.which("chromium") or shutil.which("google-chrome") or pythons.unavailable("Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=QUIET)


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    return record(tmp_path_factory.mktemp("html"), COMMAND, env=ENV).trace


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a trace's report offline, and afterwards checks that it met no error and asked for nothing."""
    page = browser.new_page(offline=True, color_scheme="light", viewport={"width": 1200, "height": 900})
    file = tmp_path / "report.html"
    troubles = []
    page.on("pageerror", troubles.append)
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: request.url == file.as_uri() or troubles.append(request.url))

    def open_one(trace, *flags):
        leakscan("report", trace, "--format", "html", "-o", file, *flags)
        page.goto(file.as_uri())
        return page

    yield open_one
    page.close()
    assert troubles == []


def frame(page, text):
    return page.locator(f'#flame g[name*="{text}"] rect')


def test_the_verdict_comes_first_and_findings_quote_their_lines(open_report, trace):
    page = open_report(trace)
    expect(page.locator("h1")).to_have_text(re.compile(r"Growing by 4(\.0\d)? MiB an epoch"))
    expect(page.locator("#lead")).to_contain_text(LARGE)
    expect(page.locator("#timeline .u-legend")).to_contain_text(re.compile("Heap.*RSS"))
    expect(page.locator("#forecast-caption")).to_contain_text("near epoch")
    expect(page.locator("#finding-0 .blamed")).to_have_text('    kept.append(b"x" * (3 * MIB))  # large')
    expect(page.locator("#finding-0 canvas")).to_be_visible()
    expect(page.locator("#finding-1 h3")).to_contain_text(SMALL)
    page.get_by_label("Whole run by the clock").check()
    expect(page.locator("#timeline .u-legend")).to_contain_text("Charged by the kernel")


def test_a_killed_job_leads_with_what_it_held(open_report, tmp_path):
    page = open_report(leaks.sized_trace(tmp_path, 12, 8, 0, 96))
    expect(page.locator("h1")).to_contain_text("killed")
    expect(page.locator("#death > p")).to_contain_text("The job was killed by signal 9")
    line = page.locator("#death tbody tr").first
    expect(line).to_contain_text("{}:{}".format(*line_of(leaks.SIZES, "fatal")))
    expect(line).to_be_in_viewport()
    expect(page.get_by_label("Whole run by the clock")).to_be_checked()


def test_the_flame_graph_zooms_searches_and_shows_native_frames(open_report, trace):
    page = open_report(trace, "--all")
    whole = frame(page, "all: ").bounding_box()["width"]
    page.get_by_label("Search the stacks").fill("LOG_metrics")
    expect(page.locator("#matches")).to_have_text(re.compile(r"1 frame: \+1(\.0\d)? MiB/epoch \(25%\)"))
    expect(frame(page, "log_metrics")).to_have_attribute("fill", "var(--frame-match)")
    frame(page, "log_metrics").click()
    expect(frame(page, "load_batch")).to_have_count(0)
    page.keyboard.press("Escape")
    expect(frame(page, "load_batch")).to_have_count(1)
    assert frame(page, "all: ").bounding_box()["width"] == whole

    native = page.locator('#flame rect[fill="var(--frame-runtime)"]')
    expect(native).to_have_count(1)  # The root.
    page.get_by_label("Native frames").check()
    expect(native).not_to_have_count(1)
    page.get_by_label("What widths show").select_option("survivors")
    expect(page.locator("#flame-detail")).to_have_text(re.compile(r"^[\d.]+ MiB \(100%\)$"))


def test_the_keyboard_walks_the_flame_graph_and_chooses_epochs(open_report, trace):
    page = open_report(trace)
    page.locator("#flame").focus()
    for _ in range(3):
        page.keyboard.press("ArrowDown")
    expect(page.locator("#flame-detail")).to_contain_text(LARGE)
    page.keyboard.press("Enter")
    expect(frame(page, "log_metrics")).to_have_count(0)

    page.locator("#last").press("ArrowLeft")
    expect(page.locator("#findings-note")).to_contain_text(re.compile(r"from epoch \d+ to 11\."))
    expect(page.locator("#finding-0 .rate")).to_have_text("+3 MiB/epoch")
    page.get_by_role("button", name="Reset").press("Enter")
    expect(page.locator("#findings-note")).to_be_empty()


def test_dragging_chooses_epochs_and_a_process_narrows_the_findings(open_report, trace):
    page = open_report(trace)
    box = page.locator("#timeline .u-over").bounding_box()
    page.mouse.move(box["x"] + box["width"] * 5 / 11, box["y"] + 50)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 9 / 11, box["y"] + 50, steps=3)
    page.mouse.up()
    expect(page.locator("#findings-note")).to_contain_text("from epoch 6 to 10")

    page.locator("#scope").select_option(index=2)
    expect(page.locator(".finding h3").first).to_contain_text(SMALL)
    expect(page.locator("#findings")).not_to_contain_text(LARGE)
    expect(frame(page, "load_batch")).to_have_count(0)


def test_a_rank_shows_its_own_part_of_each_finding(open_report, tmp_path):
    traces = [record(tmp_path, COMMAND, name=f"{n}.bin", env={**ENV, "RANK": n}).trace for n in range(2)]
    page = open_report(*traces)
    expect(page.locator("#finding-0 .rate")).to_have_text("+6 MiB/epoch")
    page.locator("#scope").select_option(index=2)
    expect(page.locator("#timeline-caption")).to_contain_text("Rank 1 on")
    expect(page.locator("#finding-0 .rate")).to_have_text("+3 MiB/epoch")


def test_it_follows_the_systems_theme_until_told_otherwise(open_report, trace):
    page = open_report(trace)
    light, dark = "rgb(245, 246, 248)", "rgb(15, 18, 23)"
    expect(page.locator("html")).to_have_css("background-color", light)
    page.emulate_media(color_scheme="dark")
    expect(page.locator("html")).to_have_css("background-color", dark)
    page.get_by_role("button", name="Light or dark").click()
    expect(page.locator("html")).to_have_css("background-color", light)


def test_names_labels_commands_and_source_stay_text(open_report, tmp_path):
    page = open_report(record(tmp_path, [*COMMAND, HOSTILE], env=ENV).trace)
    shown = HOSTILE.replace("\u202e", "\\u{202e}")
    for summary in page.locator("#details summary").all():
        summary.click()
    for place in ("#command", "#finding-0 h3", "#flame", "#details"):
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


def test_a_run_too_short_for_a_trend_and_an_empty_trace_still_show(open_report, trace, tmp_path):
    page = open_report(record(tmp_path, [sys.executable, "-c", "kept = b'x' * 1000000"]).trace)
    expect(page.locator("h1")).to_have_text("Inconclusive")
    expect(page.locator("#flame rect").first).to_be_visible()

    (tmp_path / "cut.bin").write_bytes(trace.read_bytes()[:20])
    page = open_report(tmp_path / "cut.bin")
    expect(page.locator("#timeline-caption")).to_contain_text("before its first measurement")
