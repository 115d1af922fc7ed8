"""Python frames in recorded stacks, on every supported interpreter."""

import json
import sys
from pathlib import Path

import pytest
from support import native, pythons
from support.product import MIB, PROGRAMS, ROOT, blamed, execute, line_of, record

HERE = PROGRAMS / "python"
UTF8 = {"LC_ALL": "C.UTF-8"}


def python_frames(frames):
    return [[f["function"], f["file"], f["line"]] for f in frames if f["language"] == "python"]


def check_stacks(recording):
    """Finds each stack that the program printed among the survivors, and returns those by name."""
    survivors = [s["frames"] for s in recording.report("--all")["survivors"] if s["bytes"] > 250_000]
    recorded = {json.dumps(python_frames(frames)): frames for frames in survivors}
    expected = json.loads(recording.host.stdout)
    assert [name for name, stack in expected.items() if json.dumps(stack) not in recorded] == []
    return {name: recorded[json.dumps(stack)] for name, stack in expected.items()}


def outline(frames):
    """The Python functions, innermost first, with "C" for each run of native frames."""
    names = [f["function"] if f["language"] == "python" else "C" for f in frames]
    return [name for name, before in zip(names, [None, *names]) if name != "C" or before != "C"]


@pytest.mark.parametrize("version", pythons.VERSIONS)
def test_stacks_are_the_interpreters_own(tmp_path, version):
    stacks = check_stacks(record(tmp_path, [pythons.interpreter(version), HERE / "stacks.py"], env=UTF8))
    assert len(stacks) == 56
    # Reports hide the interpreter's native frames, so these are libc's.
    through_c = ["<lambda>", "C", "call_through_c"]
    assert outline(stacks["through C"]) == ["C", "leak", *through_c, *through_c, "main", "<module>", "C"]


def test_stacks_need_no_injection(tmp_path):
    env = {**UTF8, "LEAKSCAN_INJECT": 0}
    assert len(check_stacks(record(tmp_path, [sys.executable, HERE / "stacks.py"], env=env))) == 56


def test_a_static_stripped_interpreter(tmp_path):
    python = Path("/usr/bin/python3")
    if not python.exists():
        pythons.unavailable("the system's python3")
    assert len(check_stacks(record(tmp_path, [python, HERE / "stacks.py"], env=UTF8))) == 56


@pytest.mark.parametrize(
    ("flags", "marks"),
    [
        (["-rdynamic"], ["bytes", "native"]),
        (["-rdynamic", "-Wl,--strip-debug"], ["bytes", "call"]),
        (["-rdynamic", "-Wl,--strip-all"], ["bytes", "call"]),
        ([], ["script", "native"]),
    ],
    ids=["with-lines", "with-names", "stripped", "without-exports"],
)
def test_an_interpreter_that_is_linked_into_the_program(tmp_path, flags, marks):
    prefix = pythons.interpreter("3.8").resolve().parents[1]
    archive = next(prefix.glob("lib/**/libpython3.8.a"), None) or pythons.unavailable("libpython3.8.a")
    source, script = HERE / "linked_in.c", HERE / "linked_in.py"
    host = native.build(source, tmp_path, f"-I{prefix}/include/python3.8", archive, "-lm", "-lutil", *flags)
    findings = record(tmp_path, [host, script], env={"PYTHONHOME": prefix}).report()["findings"]
    expected = [line_of(script if mark in ("bytes", "call") else source, mark) for mark in marks]
    assert [blamed(finding) for finding in findings[:2]] == expected


@pytest.mark.parametrize("version", ["3.14", "3.15"])
def test_code_that_the_jit_made_is_no_frame(tmp_path, version):
    script = HERE / "hot_loop.py"
    recording = record(tmp_path, [pythons.interpreter(version), script], env={"PYTHON_JIT": 1})
    first = recording.report()["findings"][0]
    assert blamed(first) == line_of(script, "leak")
    stacks = [stack["frames"] for stack in first["stacks"]]
    # The native stack ends at generated code, so this shows that the JIT ran.
    assert any(frames[-1]["function"] == "<module>" for frames in stacks)
    assert all(frame["module"] or frame["language"] == "python" for frames in stacks for frame in frames)


@pytest.mark.parametrize("version", ["3.8", "3.11", "3.12", "3.14"])
def test_greenlets(tmp_path, version):
    python = pythons.environment("greenlet", version=version)
    assert len(check_stacks(record(tmp_path, [python, HERE / "greenlets.py"], ["--exact"]))) == 6


def test_a_fork_child_defines_its_code_again(tmp_path):
    assert len(check_stacks(record(tmp_path, [sys.executable, HERE / "forked.py"]))) == 1


@pytest.mark.parametrize("version", pythons.VERSIONS)
def test_finalization_with_daemon_threads_in_malloc(tmp_path, version):
    library = native.build_once(HERE / "churn_for_ever.c", "-shared", "-fPIC")
    # Freed memory is overwritten, so that a walk over it would crash.
    env = {"MALLOC_PERTURB_": 85, "PYTHONMALLOC": "debug"}
    argv = [pythons.interpreter(version), "-S", HERE / "daemons.py", library]
    assert record(tmp_path, argv, ["--sample", "1k"], env=env).host.stdout == "done\n"


@pytest.mark.parametrize(("inject", "finalize"), [(1, 1), (0, 0)])
def test_an_interpreter_that_is_loaded_late_and_privately(tmp_path, inject, finalize):
    prefix = pythons.interpreter("3.8").resolve().parents[1]
    library = next(prefix.glob("lib/libpython3.8.so*"), None) or pythons.unavailable("libpython3.8.so")
    host, program = native.build(HERE / "embed.c", tmp_path), HERE / "small_objects.py"
    env = {"PYTHONHOME": prefix, "COUNT": 20000, "LEAKSCAN_INJECT": inject, "FINALIZE": finalize}
    report = record(tmp_path, [host, library, program], env=env).report("--all")
    # Without injection the arenas show, and any line of the loop may have needed one.
    blames = [survivor["blame"] for survivor in report["survivors"] if survivor["bytes"] > 2 * MIB]
    assert {blame["function"] for blame in blames} == {"train_epoch"}
    assert not inject or {blame["line"] for blame in blames} == {line_of(program, "leak")[1]}


def test_an_unknown_version_gets_native_stacks_and_a_notice(tmp_path):
    source = "import ctypes; ctypes.CDLL(None).strdup('x' * 3000000)"
    report = record(tmp_path, [pythons.interpreter("2.7"), "-c", source]).report("--all")
    assert outline(report["survivors"][0]["frames"]) == ["C"]
    assert any("Python 2.7" in n["text"] and "not supported" in n["text"] for n in report["notices"])


@pytest.mark.parametrize("kind", ["POINTER", "STUB"])
def test_a_symbol_named_like_a_python_function_is_not_called(tmp_path, kind):
    host = native.build(HERE / "namesake.c", tmp_path, "-rdynamic", f"-D{kind}")
    assert record(tmp_path, [host]).host.stdout == "ran\n"


def test_the_layouts_are_what_the_headers_give(tmp_path):
    crate = ROOT / "crates/formats/cpython"
    interpreters = map(pythons.interpreter, pythons.VERSIONS)
    execute([sys.executable, crate / "generate/layouts.py", "--output", tmp_path, *interpreters])

    def contents(folder):
        return {file.name: file.read_text() for file in folder.glob("v*.rs")}

    assert contents(tmp_path) == contents(crate / "src/layouts")
