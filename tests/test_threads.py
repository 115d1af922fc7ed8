"""Whose line it is when the memory is a thread's: work on a library's pool, and threads' own stacks."""

import pytest
from support import pythons
from support.native import build, build_once
from support.product import KIB, MIB, PROGRAMS, blamed, line_of, record
from support.sharing import once_per_run

HERE = PROGRAMS / "threads"
WAITING = HERE / "waiting.c"


@once_per_run
def pool(folder, optimisation):
    flags = "-shared", "-fPIC", "-g0", "-fopenmp", optimisation
    return build(HERE / "pool.c", folder, *flags, name="libpool.so")


def use_pool(folder, way, optimisation="-O2"):
    return record(folder, [build_once(WAITING, pool(optimisation), optimisation), way])


def retained(report):
    return [f for f in report["findings"] if f["cause"] == "retained" and not f["minor"]]


def mib_by_line(findings):
    return {blamed(f): round(f["bytes_per_epoch"] / MIB) for f in findings}


@pytest.mark.parametrize("optimisation", ["-O2", "-O0"])
def test_each_thread_that_waits_for_a_pool_gets_its_own_work(tmp_path, optimisation):
    recording = use_pool(tmp_path, "turns", optimisation)
    assert mib_by_line(retained(recording.report())) == {
        line_of(WAITING, "main's turn"): 2,
        line_of(WAITING, "helper's turn"): 1,
    }
    assert "which your line waits for" in recording.text()


def test_openmp_teams_that_run_at_once_each_belong_to_their_master(tmp_path):
    assert mib_by_line(retained(use_pool(tmp_path, "teams").report())) == {
        line_of(WAITING, "main's team"): 2,
        line_of(WAITING, "helper's team"): 1,
    }


def test_the_users_code_on_a_pools_thread_keeps_its_line(tmp_path):
    [finding] = retained(use_pool(tmp_path, "callback").report())
    assert (blamed(finding), finding["waits_for"]) == (line_of(WAITING, "callback"), None)


@pytest.mark.parametrize("way", ["asleep", "busy"])
def test_a_line_that_does_not_wait_for_the_pool_is_not_blamed(tmp_path, way):
    [finding] = retained(use_pool(tmp_path, way).report())
    assert finding["blame"]["role"] == "library" and finding["thread"]["name"]


def test_no_line_is_guessed_while_two_threads_wait(tmp_path):
    findings = retained(use_pool(tmp_path, "together").report())
    assert findings
    assert {blamed(f) for f in findings if not f["thread"]} <= {line_of(WAITING, "main together")}


@pytest.mark.parametrize("version", ["3.6", "3.10", "3.11", "3.12", "3.13", "3.14t", "3.15"])
def test_python_lines_that_wait_for_a_pool(tmp_path, version):
    source = HERE / "waiting.py"
    main, helper, unawaited = retained(
        record(tmp_path, [pythons.interpreter(version), source, pool("-O2")]).report()
    )
    assert mib_by_line([main, helper]) == {line_of(source, "main"): 3, line_of(source, "helper"): 2}
    callers = [frame["line"] for frame in main["stacks"][0]["frames"] if frame["role"] == "own"]
    assert (callers[1:], helper["blame"]["function"]) == ([line_of(source, "caller")[1]], "hélper")
    assert unawaited["blame"]["role"] == "library"


def test_a_waiting_function_is_not_taken_for_one_that_had_its_address(tmp_path):
    source = HERE / "short_lived_code.py"
    report = record(tmp_path, [pythons.interpreter("3.11"), source, pool("-O2")]).report()
    assert mib_by_line(retained(report)) == {line_of(source, "first"): 3, line_of(source, "other"): 2}


def test_the_rayon_pool_of_tokenizers(tmp_path):
    source = HERE / "encoding.py"
    first = record(tmp_path, [pythons.frameworks(), source]).report()["findings"][0]
    assert (blamed(first), bool(first["waits_for"])) == (line_of(source, "kept"), True)
    assert first["share"] > 0.8


@pytest.mark.parametrize(
    ("way", "line", "advice"),
    [("posix", "posix", "Join or detach"), ("c11", "c11", "Join or detach"), ("running", "posix", "pile up")],
)
def test_threads_stacks_are_blamed_on_the_call_that_started_them(tmp_path, way, line, advice):
    source = HERE / "ending.c"
    report = record(tmp_path, [build_once(source), way]).report()
    first = report["findings"][0]
    assert (report["verdict"], blamed(first)) == ("growing", line_of(source, line))
    assert (first["thread_stacks"], first["blocks_per_epoch"]) == (True, 100)
    assert first["share"] > 0.85 and first["block_bytes"] >= 8 * KIB
    [given] = first["advice"]
    assert advice in given


def test_no_stack_is_left_of_threads_that_are_joined_or_detached(tmp_path):
    report = record(tmp_path, [build_once(HERE / "ending.c"), "released"]).report("--all")
    assert [stack for stack in report["survivors"] if stack["memory"] == "mapping"] == []
