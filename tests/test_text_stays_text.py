"""Paths, labels, command lines and source lines cannot become markup or terminal commands."""

import json
import re
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt
from support import leaks, native
from support.product import leakscan

ODD = "<b>&amp;]]>`|[a](b)*c*\x1b[2J\n# d\x9b\u202e"
SHOWN = r"<b>&amp;]]>`|[a](b)*c*\u{1b}[2J\n# d\u{9b}\u{202e}"
STEERING = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202e]")


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """Has the odd text as its label, in its command line, and on the line that leaks."""
    folder = tmp_path_factory.mktemp("odd")
    source = folder / "<i>`_a_|.c"
    source.write_text(leaks.SOURCE.read_text().replace("// first", "// " + ODD.replace("\n", "")))
    program = native.build(source, folder, "-w", name="leaks")
    return leaks.trace(program, 10, 1024, 0, 0, ODD, name="trace.bin")


@pytest.mark.parametrize("command", ["report", "check", "diff"])
def test_in_the_terminal(trace, command):
    text = leakscan(command, *[trace] * (2 if command == "diff" else 1), status=None).stdout
    assert not STEERING.search(text) and "\n# d" not in text
    assert SHOWN in text


def test_in_errors(tmp_path):
    message = leakscan("report", tmp_path / ODD, status=2).stderr
    assert SHOWN in message and message.count("\n") == 1


def test_in_json(trace):
    text = leakscan("report", trace, "--format", "json").stdout
    assert not STEERING.search(text)
    assert json.loads(text)["timeline"][0]["label"] == ODD


def test_in_markdown(trace):
    text = leakscan("report", trace, "--all", "--format", "markdown").stdout
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    page = ElementTree.fromstring(f"<body>{html}</body>")
    ours = "body h2 h3 p br strong ul li code table thead tbody tr th td"
    assert {element.tag for element in page.iter()} <= set(ours.split())
    assert page.findall(".//tbody/tr")[-1][-1].text.replace("\u2060", "") == SHOWN
    assert any(code.text.startswith("<i>`_a_|.c:") for code in page.iter("code"))


def test_in_junit(trace, tmp_path):
    leakscan("check", trace, "--junit", tmp_path / "memory.xml", status=1)
    failure = ElementTree.parse(tmp_path / "memory.xml").find("testsuite/testcase/failure")
    assert SHOWN in failure.text and len(failure) == 0
