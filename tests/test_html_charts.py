"""The HTML report's charts, and the controls that choose what they show."""

import re
from collections import Counter

import pytest
from playwright.sync_api import expect
from support.attaching import SOURCES, RunningJob, attached
from support.browser import flame_frame
from support.native import build_once
from support.views import LARGE, SMALL, STORED_TRACE, job_recording, rank_traces, sized_trace


def expect_range(page, first, last):
    """The sliders, the chart and the findings all show those epochs."""
    for end, epoch in (("first", first), ("last", last)):
        expect(page.locator(f"#{end}")).to_have_value(str(epoch - 1))
        expect(page.locator(f"#{end}-place")).to_have_text(f"epoch {epoch}")
    expect(page.locator("#range")).to_contain_text(f"From epoch {first} to epoch {last}:")
    if page.get_by_role("button", name="Reset").is_visible():
        expect(page.locator("#findings-note")).to_contain_text(f"from epoch {first} to epoch {last}.")
    else:
        expect(page.locator("#findings-note")).not_to_contain_text("from epoch")


def drag(page, *points):
    """Each point is an epoch of twelve, and a height in the plot from 0 at its top to 1 at its foot."""
    plot = page.locator("#timeline .u-over")
    plot.evaluate("plot => plot.scrollIntoView({block: 'center'})")
    box = plot.bounding_box()
    for step, (epoch, height) in enumerate(points):
        page.mouse.move(box["x"] + box["width"] * (epoch - 1) / 11, box["y"] + box["height"] * height)
        if step == 0:
            page.mouse.down()
    page.mouse.up()


def test_hiding_a_layer_leaves_the_others_their_colours_and_sizes(open_report):
    page = open_report(STORED_TRACE)
    page.get_by_label("Whole run by the clock").uncheck()
    heap, unattributed = (page.locator(f"#series-{key}") for key in ("heap", "unattributed"))
    colours = [key.locator("i").evaluate("i => getComputedStyle(i).color") for key in (heap, unattributed)]

    def heights():
        """The pixels in each of the two colours, in one column. RSS keeps the scale as it is."""
        column = page.locator("#timeline canvas").evaluate(
            "it => [...it.getContext('2d').getImageData(it.width * 0.9, 0, 1, it.height).data]"
        )
        pixels = Counter("rgb({}, {}, {})".format(*column[at : at + 3]) for at in range(0, len(column), 4))
        return [pixels[colour] for colour in colours]

    both = heights()
    assert min(both) > 30
    heap.click()
    expect(heap).to_have_attribute("aria-pressed", "false")
    assert heights() == [0, pytest.approx(both[1], abs=3)]
    page.keyboard.press("Enter")
    unattributed.click()
    assert heights() == [pytest.approx(both[0], abs=3), 0]


def test_the_memory_from_before_an_attach_is_a_layer(open_report, tmp_path):
    trace = tmp_path / "trace.bin"
    with RunningJob([build_once(SOURCES / "steered.cpp")]) as job, attached(job.pid, trace):
        job.do("leak")
    expect(open_report(trace).locator("#series-earlier")).to_contain_text(re.compile(r"attach\s*8\d.* MiB"))


def test_back_forward_and_a_reload_keep_the_controls_and_the_plots_together(open_report):
    page = open_report(job_recording().trace)
    judged_from = int(page.locator("#first").input_value()) + 1
    for _ in range(2):
        page.locator("#last").press("ArrowLeft")
    page.locator("#scope").select_option(index=2)
    expect(page.locator("#findings")).not_to_contain_text(LARGE)
    page.go_back()
    expect(page.locator("#scope")).to_have_value("-1")
    expect(page.locator("#finding-0 .rate")).to_have_text("+3 MiB/epoch")
    expect_range(page, judged_from, 10)
    page.go_back()
    expect_range(page, judged_from, 12)
    page.go_forward()
    page.get_by_label("Native frames").check()
    page.get_by_label("Search the stacks").fill("load_batch")

    page.goto("about:blank")
    for come_back in (page.go_back, page.reload):
        come_back()
        expect_range(page, judged_from, 10)
        expect(page.get_by_label("Native frames")).to_be_checked()
        expect(page.get_by_label("Search the stacks")).to_have_value("load_batch")
        expect(flame_frame(page, "load_batch")).to_have_attribute("fill", "var(--frame-match)")

    page.goto(page.url.split("#")[0] + "#first=9&last=3&scope=99&stacks=none")
    expect_range(page, judged_from, 12)
    expect(page.get_by_label("Growth")).to_be_checked()


def test_the_page_stays_put_when_the_range_or_the_rank_changes(open_report):
    page = open_report(*rank_traces())
    for heading in ("#memory-title", "#findings-title", "#stacks-title"):
        page.locator(heading).evaluate("heading => heading.scrollIntoView()")
        # The first adds nine cards above the stacks, and the second takes the open one away.
        for change in (
            lambda: page.locator("#first").press("ArrowRight"),
            lambda: page.locator("#scope").select_option(index=1),
            lambda: page.get_by_role("button", name="Reset").click(),
        ):
            top = page.locator(heading).bounding_box()["y"]
            change()
            page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")
            assert page.locator(heading).bounding_box()["y"] == pytest.approx(top, abs=1.5)


def test_a_drag_that_leaves_the_plot_ends_where_it_left(open_report):
    page = open_report(job_recording().trace)
    for points, chosen in [
        ([(6, 0.5), (8, 0.5), (10, 0.5)], (6, 10)),
        ([(5, 0.5), (7, 0.5), (8, 0.9), (8, 1.4)], (5, 8)),
        ([(9, 0.5), (7, 0.5), (6, 0.1), (6, -0.3)], (6, 9)),
        ([(7, 0.5), (9, 0.5), (12.3, 0.5)], (7, 12)),
        ([(4, 0.5), (3, 0.5), (0.5, 0.5)], (1, 4)),
    ]:
        drag(page, *points)
        expect_range(page, *chosen)


def test_a_rank_or_process_shows_its_own_part_of_each_finding(open_report):
    page = open_report(*rank_traces())
    expect(page.locator("#finding-0 .rate")).to_have_text("+4 MiB/epoch")
    page.locator("#scope").select_option(index=2)
    expect(page.locator("#timeline-caption")).to_contain_text("Rank 1 on")
    expect(page.locator("#finding-0 .rate")).to_have_text("+2 MiB/epoch")

    page = open_report(job_recording().trace)
    page.locator("#scope").select_option(index=2)
    expect(page.locator(".finding h3").first).to_contain_text(SMALL)
    expect(flame_frame(page, "load_batch")).to_have_count(0)


def test_a_short_run_has_only_controls_that_do_something(open_report):
    page = open_report(sized_trace(3, 8, 0))
    expect(page.locator("h1")).to_have_text("Inconclusive")
    expect(page.locator("#controls")).to_be_hidden()
    expect(page.locator("#timeline-caption")).not_to_contain_text("Drag")
    drawing = "document.querySelector('canvas').toDataURL() + byId('stacks').querySelector('.card').innerText"
    controls = page.locator("section :is(#series-heap, input:not(#search), button:not(#legend *)):visible")
    switches = controls.evaluate_all("all => all.map(it => it.id ? `#${it.id}` : `[value=${it.value}]`)")
    assert {"#series-heap", "#by-time", "#native", "[value=peak]"} <= set(switches)
    # The clock goes last, since it changes the legend.
    for switch in sorted(switches, key="#by-time".__eq__):
        before = page.evaluate(drawing)
        page.locator(switch).click()
        page.wait_for_function(f"before => {drawing} !== before", arg=before)


def test_every_axis_has_one_unit_and_all_charts_have_one_clock(open_report):
    def clocks():
        """The title of each chart's horizontal axis, from the forecast down."""
        titles = []
        for texts in page.locator("canvas").evaluate_all("all => all.map(canvas => canvas.texts)"):
            sizes = [text for text in texts if re.fullmatch(r"[\d.]+ \w*B", text)]
            assert len(sizes) > 1 and len({text.split()[1] for text in sizes}) == 1, texts
            marks = ("limit ", "killed at ", "peak ", "warm-up")
            words = [text for text in texts if text not in sizes and not text.startswith(marks)]
            *places, title = sorted(words, key=lambda text: text[0].isalpha())
            assert places and all(re.fullmatch(r"[\d.,]+", place) for place in places), texts
            titles.append(title)
        return titles

    page = open_report(job_recording().trace)
    assert len(clocks()) >= 4 and set(clocks()) == {"epoch"}
    page.get_by_label("Whole run by the clock").check()
    forecast, *others = clocks()
    assert forecast.endswith("s since the start") and len(set(others)) == 1
    expect(page.locator("#last-place")).to_have_text(re.compile(r"^[\d.]+ (ms|s|min)$"))

    page = open_report(STORED_TRACE, "--epochs", "time")
    for by_clock in (True, False):
        page.get_by_label("Whole run by the clock").set_checked(by_clock)
        assert set(clocks()) == {"seconds since the start"}
        expect(page.locator("#last-place")).to_have_text(re.compile(r"^1[23] s$"))
