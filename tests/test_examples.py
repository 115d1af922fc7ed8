"""Each example is caught at its line, and its fix is stable."""

import re
import shlex
import sys

import pytest
from support import native, pythons
from support.product import LEAKSCAN, ROOT, blamed, execute, line_of, record

EXAMPLES = ROOT / "examples"


def leaky_and_fixed(folder, argv, status=0):
    """The leaky run's recording, once the fixed one has proved stable."""
    fixed = record(folder, [*argv, "--fixed"], name="fixed.bin")
    assert fixed.report()["verdict"] == "stable", fixed.text()
    leaky = record(folder, argv, status=status)
    assert leaky.report()["verdict"] == "growing", leaky.text()
    return leaky


@pytest.mark.parametrize(
    "name, marks",
    [
        ("keras_generator.py", ["grows"]),
        ("model_search.py", ["grows", "grows too"]),
        ("shape_cache.py", ["grows"]),
    ],
)
def test_framework_example(tmp_path, name, marks):
    leaky = leaky_and_fixed(tmp_path, [pythons.frameworks(), EXAMPLES / name])
    lines = [line_of(EXAMPLES / name, mark) for mark in marks]
    # What is kept also pins the holes around it, by an amount that varies from run to run.
    retained = [finding for finding in leaky.report()["findings"] if finding["cause"] == "retained"]
    assert sorted(map(blamed, retained[: len(lines)])) == lines, leaky.text()


def test_a_job_that_dies_inside_its_first_epoch(tmp_path):
    example = EXAMPLES / "frame_cache.py"
    report = leaky_and_fixed(tmp_path, [sys.executable, example], status=128 + 9).report()
    assert (report["epochs"]["source"], report["processes"][0]["exit"]) == ("time", {"signal": 9})
    assert blamed(report["findings"][0]) == line_of(example, "grows")


def test_both_lines_of_the_training_loop_are_in_one_report(tmp_path):
    example = EXAMPLES / "training_loop.cpp"
    leaky = leaky_and_fixed(tmp_path, [native.build(example, tmp_path)])
    lines = [line_of(example, "grows most"), line_of(example, "grows too")]
    assert list(map(blamed, leaky.report()["findings"][:2])) == lines
    assert all(f"{file}:{line} " in leaky.text() for file, line in lines)


def test_the_training_loops_tensors_have_no_holder_left(tmp_path):
    leaky = record(tmp_path, [native.build(EXAMPLES / "training_loop.cpp", tmp_path)], ["--holders"])
    assert [finding["holder"]["state"] for finding in leaky.report()["findings"][:2]] == ["unowned"] * 2
    assert re.search("held by +nothing: no pointer to the vector is left", leaky.text())


def test_the_demo():
    place = "{}:{} ".format(*line_of(EXAMPLES / "loss_history.py", "grows"))
    assert re.search(f"^GROWING.*\n#1 [^#]*{place}", execute([ROOT / "scripts/demo"]).stdout, re.M | re.S)


@pytest.mark.parametrize("fixed, status", [("--fixed", 0), ("", 1)])
def test_the_commands_of_the_workflow(tmp_path, fixed, status):
    commands = re.findall("run: (leakscan .*)", (EXAMPLES / "github-actions.yml").read_text())
    (tmp_path / "examples").symlink_to(EXAMPLES)

    def run(command, status):
        command = command.replace("--fixed", fixed).replace("python", shlex.quote(sys.executable))
        script = f"PATH={shlex.quote(str(LEAKSCAN.parent))}:$PATH; {command}"
        execute(["sh", "-c", script], env={"GITHUB_STEP_SUMMARY": "summary.md"}, cwd=tmp_path, status=status)

    for command, wanted in zip(commands, (0, status, 0)):
        run(command, wanted)
    assert all((tmp_path / name).stat().st_size for name in ("summary.md", "memory.xml", "report.html"))
