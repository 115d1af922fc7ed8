"""The `leakscan` marker, in a real pytest run."""

import shutil
import sys
from xml.etree import ElementTree

import pytest
from support.product import PROGRAMS, ROOT, execute, line_of, preload, record

TESTS = PROGRAMS / "commands/marked_tests.py"
PYTEST = [sys.executable, "-m", "pytest", "-p", "leakscan.pytest_plugin", "--strict-markers"]
PYTEST += ["--junit-xml=results.xml", TESTS.name]
ENV = {"PYTHONPATH": ROOT / "python", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": 1}


def failures(folder):
    """Each test's failure, or None."""
    cases = ElementTree.parse(folder / "results.xml").iter("testcase")
    return {case.get("name"): case[0].text if len(case) else None for case in cases}


def place(mark):
    return "{}:{} ".format(*line_of(TESTS, mark))


@pytest.mark.parametrize("workers", [[], ["-p", "xdist.plugin", "-n", "2"]], ids=["alone", "two workers"])
def test_each_marked_test_is_judged_apart(tmp_path, workers):
    shutil.copy(TESTS, tmp_path)
    record(tmp_path, [*PYTEST, *workers], env=ENV, status=1)
    results = failures(tmp_path)
    expected = {
        "test_leaky": place("leaky"),
        "test_leaky_with_no_limit": place("no limit"),
        "test_leaky_method": place("method"),
        "test_too_few_epochs": "CANNOT TELL",
        "test_bad_size": "is not a size",
        "test_bad_argument": "max_grwth",
        "test_own_failure": "the test's own failure",
    }
    assert len(results) == 12
    assert {name: text for name, text in results.items() if text and name not in expected} == {}
    for name, wanted in expected.items():
        assert wanted in results[name]
    assert place("leaky") not in results["test_leaky_with_no_limit"]


def test_under_a_bare_preload(tmp_path):
    shutil.copy(TESTS, tmp_path)
    preload(tmp_path, [*PYTEST, "-k", "clean or no_limit"], env=ENV, status=1)
    results = failures(tmp_path)
    assert results["test_clean"] is None and place("no limit") in results["test_leaky_with_no_limit"]


def test_without_the_shim_a_marked_test_fails(tmp_path):
    shutil.copy(TESTS, tmp_path)
    execute([*PYTEST, "-k", "clean or unmarked"], env=ENV, cwd=tmp_path, status=1)
    results = failures(tmp_path)
    assert "leakscan run pytest" in results["test_clean"] and results["test_unmarked"] is None


def test_without_the_plugin_a_marked_test_fails(tmp_path):
    shutil.copy(TESTS, tmp_path)
    argv = [sys.executable, "-m", "pytest", "--junit-xml=results.xml", TESTS.name, "-k", "clean or unmarked"]
    record(tmp_path, argv, env=ENV, status=1)
    results = failures(tmp_path)
    assert "plugin is not loaded" in results["test_clean"] and results["test_unmarked"] is None
