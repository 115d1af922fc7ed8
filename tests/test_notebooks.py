"""Cells of a real kernel: their count, their places, their holders, and the magic."""

import json
import re

import pytest
from support import pythons, sharing
from support.product import MIB, PROGRAMS, ROOT, SHIM, blamed, execute, leakscan, record, report

BLOCK = "bytearray(b'x') * (8 << 20)"
FAILING = {"code": "def fail():\n    raise KeyError('on purpose')\nfail()"}
RUNS = 12
# A kernel that ended before the other began would leave nothing to find.
WAIT_FOR_BOTH = """import glob, os, time
open(f"done-{os.getpid()}", "w").close()
while len(glob.glob("done-*")) < 2: time.sleep(0.01)"""


def python():
    return pythons.environment("ipykernel")


def private_folders(folder):
    return {"JUPYTER_DATA_DIR": folder / "jupyter", "IPYTHONDIR": folder / "ipython"}


def run_cells(folder, cells, variables=None):
    """What each cell showed, in a kernel that is installed as the docs say."""
    env = private_folders(folder)
    variables = {"LD_PRELOAD": SHIM} if variables is None else variables
    flags = [word for pair in variables.items() for word in ("--env", *pair)]
    execute([python(), "-m", "ipykernel", "install", "--user", "--name", "leakscan", *flags], env=env)
    argv = [python(), PROGRAMS / "notebooks/front_end.py", "leakscan"]
    return json.loads(execute(argv, env=env, cwd=folder, input=json.dumps(cells)).stdout)


def cells_in(found):
    assert found["work"]["unit"] == "cell"
    return found["work"]["count"]


def large(findings):
    return [finding for finding in findings if not finding["minor"]]


def place(finding):
    return tuple(finding["blame"][key] for key in ("file", "line", "source"))


def edited_cell(run):
    """Each edit changes the line that leaks, and some move it."""
    return (
        "import time\n" * (run % 3) + f"scores = bytearray(b'x') * ((8 << 20) + {run})\nkept.append(scores)"
    )


@sharing.once_per_run
def edited_notebook(folder, first_number):
    """A front end that sends no ids. Returns the trace, and what the last three cells showed."""
    cells = [{"code": "kept = []"}] * first_number
    for run in range(RUNS):
        cells += [{"code": edited_cell(run)}]
        cells += [{"code": "len(kept)", "silent": True}, {"code": "len(kept) + 0", "store_history": False}]
    cells += [{"code": "%leakscan"}, {"code": "%leakscan --format json"}, {"code": "%leakscan --nonsense"}]
    return folder / "trace.bin", run_cells(folder, cells)[-3:]


def test_an_edited_cell_is_one_place():
    found = report(edited_notebook(1)[0])
    assert (found["verdict"], cells_in(found)) == ("growing", 1 + RUNS)
    [finding] = large(found["findings"])
    assert place(finding) == (f"Cell In[{1 + RUNS}]", 3, edited_cell(RUNS - 1).splitlines()[2])
    assert finding["bytes_per_unit"] == pytest.approx(8 * MIB, rel=0.02)
    said = " ".join(leakscan("report", edited_notebook(1)[0]).stdout.split())
    assert re.match(rf"GROWING .* \+8[.\d]* MiB/cell .* in \d+ of {1 + RUNS} cells", said)
    assert not re.search(r"ipykernel_\d+", json.dumps(report(edited_notebook(1)[0], "--all")))


def test_a_leaking_cell_stays_a_finding_after_other_cells_and_loading_is_none(tmp_path):
    cells = [{"code": "kept = []\ndef load():\n    return bytearray(b'x') * (9 << 20)", "id": "set-up"}]
    cells += [{"code": f"data_{n} = load()", "id": f"load {n}"} for n in range(4)]
    cells += [{"code": f"kept.append({BLOCK})", "id": "leak"}] * 6
    cells += [{"code": f"plot_{n} = {n}", "id": f"other {n}"} for n in range(12)]
    run_cells(tmp_path, cells)
    found = report(tmp_path / "trace.bin")
    [finding] = large(found["findings"])
    assert (found["verdict"], place(finding)[0]) == ("growing", "Cell In[11]")
    assert finding["bytes_per_unit"] == pytest.approx(8 * MIB, rel=0.02)


def test_the_magic_shows_the_report_so_far_and_is_no_part_of_the_job():
    trace, (text, as_json, misused) = edited_notebook(1)
    assert text["stdout"].startswith("GROWING") and "scores = bytearray" in text["stdout"]
    assert json.loads(as_json["stdout"])["work"]["count"] == 1 + RUNS
    assert "--nonsense" in misused["errors"]
    assert not [process for process in report(trace)["processes"] if "report" in process["command"]]


def test_a_baseline_matches_a_run_with_other_numbers(tmp_path):
    baseline = tmp_path / "baseline.json"
    baseline.write_text(json.dumps(report(edited_notebook(1)[0])))
    leakscan("check", edited_notebook(2)[0], status=1)
    leakscan("check", edited_notebook(2)[0], "--baseline", baseline)


def test_cells_with_ids_magics_and_the_output_cache(tmp_path):
    cells = [{"code": f"kept = []\ndef load():\n    return {BLOCK}", "id": "setup"}]
    for run in range(RUNS):
        cells += [
            {"code": f"\n\nfirst{run} = {BLOCK}", "id": "renamed"},
            {"code": f"second{run} = {BLOCK}", "id": "alike"},
            {"code": f"%%time\n\nrun = {run}\nkept.append({BLOCK})", "id": "timed"},
            {"code": f"%%capture\nrun = {run}\nkept += [{BLOCK}]", "id": "captured"},
            {"code": "type('Result', (), {'data': load()})()", "id": "shown"},
        ]
    remedy = [{"code": "%leakscan --format json"}, {"code": "%reset -f out\nprint(len(Out))"}]
    so_far, after_reset = run_cells(tmp_path, cells + remedy, {"LD_PRELOAD": SHIM, "LEAKSCAN_HOLDERS": 1})[
        -2:
    ]
    found, last = json.loads(so_far["stdout"]), len(cells)
    assert after_reset["stdout"].endswith("\n0\n")
    assert cells_in(found) == last
    findings = {place(finding): finding for finding in large(found["findings"])}
    shown = ("Cell In[1]", 3, f"    return {BLOCK}")
    assert set(findings) == {
        (f"Cell In[{last - 4}]", 1, f"first{RUNS - 1} = {BLOCK}"),
        (f"Cell In[{last - 3}]", 1, f"second{RUNS - 1} = {BLOCK}"),
        (f"Cell In[{last - 2}]", 4, f"kept.append({BLOCK})"),
        (f"Cell In[{last - 1}]", 3, f"kept += [{BLOCK}]"),
        shown,
    }
    assert findings[shown]["holder"]["path"].startswith("Out[*]")
    assert [at for at, finding in findings.items() if "%reset -f out" in str(finding["advice"])] == [shown]


def test_the_last_traceback_is_named_and_its_remedy_works(tmp_path):
    # The collector asks for a scan now and then, so the failed cell is followed by a few that take time.
    train = f"import time\ndef train():\n    batches = [{BLOCK} for _ in range(12)]\n    1 / 0\ntrain()"
    cells = [{"code": "pass"}] * 3 + [{"code": train}] + [{"code": "time.sleep(0.4)"}] * RUNS
    is_kept = "import gc; print(any(type(it) is list and len(it) == 12 and type(it[0]) is bytearray"
    is_kept += " for it in gc.get_objects()))"
    cells += [
        {"code": code} for code in ("%leakscan --format json", is_kept, "1 / 0", "gc.collect()", is_kept)
    ]
    shown = run_cells(tmp_path, cells, {"LD_PRELOAD": SHIM, "LEAKSCAN_HOLDERS": 1})
    found = json.loads(shown[-5]["stdout"])
    [held] = [it for it in found["findings"] + found["settled"] if blamed(it)[0] == "Cell In[4]"]
    assert held["holder"]["path"].startswith("sys.last_") and "last traceback" in held["advice"][0]
    assert (shown[-4]["stdout"], shown[-1]["stdout"]) == ("True\n", "False\n")


def test_rebinding_a_variable_in_the_terminal_is_stable(tmp_path):
    typed = "".join(f"scores = {BLOCK}  # {run}\n" for run in range(RUNS)) + "\n%leakscan\n"
    argv = [python(), "-m", "IPython", "--simple-prompt"]
    recording = record(tmp_path, argv, env=private_folders(tmp_path), input=typed)
    assert "STABLE" in recording.host.stdout
    found = recording.report("--all")
    assert (found["verdict"], cells_in(found)) == ("stable", RUNS)
    assert "ipython-input" not in json.dumps(found)


def test_two_kernels_of_one_job_keep_their_own_cells(tmp_path):
    cells = [{"code": "kept = []"}] + [{"code": f"%%timeit -n1 -r1\npass\nkept.append({BLOCK})"}] * RUNS
    (tmp_path / "cells.json").write_text(json.dumps([*cells, {"code": WAIT_FOR_BOTH}]))
    twice = 'for kernel in 1 2; do "$@" <cells.json & done; wait'
    argv = ["sh", "-c", twice, "sh", python(), PROGRAMS / "notebooks/front_end.py", "python3"]
    found = record(tmp_path, argv, env=private_folders(tmp_path)).report()
    kernels = [process["pid"] for process in found["processes"] if "ipykernel_launcher" in process["command"]]
    places = {(f"Cell In[{len(cells)}] (pid {pid})", 3, f"kept.append({BLOCK})") for pid in kernels}
    assert len(places) == 2 and cells_in(found) == 2 * (len(cells) + 1)
    assert places <= {
        place(it) for it in found["findings"] + found["settled"] if blamed(it)[0].startswith("Cell")
    }


def test_tracebacks_are_unchanged_and_an_untraced_kernel_says_what_to_do(tmp_path):
    cells, package = [FAILING, {"code": "%load_ext leakscan\n%leakscan"}], {"PYTHONPATH": ROOT / "python"}
    usual, advice = run_cells(tmp_path, cells, package)
    traced, shown = run_cells(tmp_path, cells, {"LD_PRELOAD": SHIM, **package})
    assert "on purpose" in usual["errors"] and traced == usual
    assert "ipykernel install" in advice["stdout"] and "trace.bin" in shown["stdout"]
