"""The lines that add to a holder and define it, which a report finds in the source code."""

import re
import shutil
import sys

from support import native
from support.product import PROGRAMS, ROOT, blamed, leakscan, line_of, record
from support.sharing import once_per_run

HERE = PROGRAMS / "first_screen"
KEEPERS, STORE = HERE / "keepers.py", HERE / "store.py"
FLAGS, PACKAGE = ["--holders", "--exact"], {"PYTHONPATH": ROOT / "python"}


@once_per_run
def keepers(folder):
    return record(folder, [sys.executable, "-B", KEEPERS], FLAGS, env=PACKAGE)


def lines_for(report, source, mark):
    """Where the holder of the marked line's memory is added to and defined."""
    holder = next(found["holder"] for found in report["findings"] if blamed(found) == line_of(source, mark))
    assert holder["state"] == "reachable"
    return tuple(holder[key] and blamed({"blame": holder[key]}) for key in ("added_at", "defined_at"))


def test_the_lines_that_keep_the_memory_are_found():
    report = keepers().report()
    for mark in ("global", "grouped", "helper", "local", "attribute", "unnamed", "module"):
        source = STORE if mark == "module" else KEEPERS
        expected = (line_of(source, f"adds {mark}"), line_of(source, f"defines {mark}"))
        assert lines_for(report, KEEPERS, mark) == expected, mark
    assert lines_for(report, KEEPERS, "cached") == (None, line_of(KEEPERS, "defines cached"))


def test_a_line_that_only_looks_right_is_not_named():
    report, several = keepers().report(), line_of(KEEPERS, "defines several")
    expected = {
        "two additions": (None, several),
        "passed on": (None, several),
        "unrelated": (None, several),
        "shadowed": (None, line_of(KEEPERS, "defines shadowed")),
        "other class": (None, None),
        "defined twice": (line_of(KEEPERS, "adds defined twice"), None),
    }
    assert {mark: lines_for(report, KEEPERS, mark) for mark in expected} == expected


def test_in_cpp(tmp_path):
    source = HERE / "keepers.cpp"
    report = record(tmp_path, [native.build(source, tmp_path)], FLAGS).report()
    for mark in ("global", "member"):
        assert lines_for(report, source, mark) == (line_of(source, f"adds {mark}"), None)


def test_the_holder_leads_every_view_until_its_source_changes(tmp_path):
    script = shutil.copy(ROOT / "examples/loss_history.py", tmp_path)
    recording = record(tmp_path, [sys.executable, script], FLAGS)
    entry = (
        r"#1 .*\n +held by +train.<locals>.log .*\n +as of .*\n"
        r" +added at +loss_history.py:\d+ in train +log.append\(.*\n"
        r" +defined at +loss_history.py:\d+ in train +log: List.*\n +your line "
    )
    assert re.search(entry, recording.text())
    assert re.search(entry, leakscan("check", recording.trace, status=1).stdout)
    assert re.search(r"- held by: .*\n.*\n- added at: .*log.append", recording.text("--format", "markdown"))
    summary = " ".join(recording.host.stderr.split())
    assert re.search(r"held by train.<locals>.log, added at loss_history.py:\d+ in train", summary)
    assert "added at" in recording.text("--no-source") and "log.append" not in recording.text("--no-source")

    with open(script, "r+") as edited:
        edited.write("\n\n" + (ROOT / "examples/loss_history.py").read_text())
    assert re.search(r"#1 .*\n +held by .*\n +as of .*\n +your line ", recording.text())
