"""Opens HTML reports in Chromium, and reads what they draw."""

import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from support import pythons
from support.product import leakscan

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync"]
# What a small laptop leaves to a page.
WINDOW = {"width": 1280, "height": 660}
# A canvas keeps no text, so this notes what was written on each since it was last cleared.
NOTE_CANVAS_TEXT = """{
  const context = CanvasRenderingContext2D.prototype;
  const { fillText, clearRect } = context;
  context.fillText = function (...all) { this.canvas.texts.push(all[0]); fillText.apply(this, all); };
  context.clearRect = function (...all) { this.canvas.texts = []; clearRect.apply(this, all); };
}"""

expect.set_options(timeout=60_000)


# Playwright runs an event loop, which must be gone before the tests of other modules start theirs.
@pytest.fixture(scope="module")
def browser():
    found = shutil.which("chromium") or shutil.which("google-chrome") or pythons.unavailable("Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=found, args=QUIET)


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a report offline, and afterwards checks that it met no error and asked for nothing."""
    page = browser.new_page(offline=True, color_scheme="light", viewport=WINDOW)
    page.set_default_timeout(60_000)
    page.add_init_script(NOTE_CANVAS_TEXT)
    reports, troubles = [], []
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("console", lambda message: troubles.append(message.text))
    page.on("request", lambda request: request.url.split("#")[0] in reports or troubles.append(request.url))

    def open_one(*arguments):
        file = tmp_path / f"report-{len(reports)}.html"
        leakscan("report", *arguments, "--format", "html", "-o", file)
        reports.append(file.as_uri())
        page.goto(file.as_uri())
        return page

    yield open_one
    page.close()
    assert troubles == []


def flame_frame(page, text):
    return page.locator(f'#flame g[name*="{text}"] rect')


def fact(card, label):
    """What stands beside a label in a card."""
    return card.locator("dt").filter(has_text=re.compile(f"^{label}$")).locator("+ dd")
