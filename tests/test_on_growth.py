"""`leakscan watch --on-growth`."""

import json
import os
import signal
from pathlib import Path

import pytest
from support import views
from support.jobs import has_ended, wait_until
from support.product import MIB, blamed, leakscan, record
from support.watching import KEEPS, Keeper, Watch

SAVE_FACTS = 'cat >"$LEAKSCAN_EVENT.json"; env -0 >"$LEAKSCAN_EVENT.env"; echo "$LEAKSCAN_EVENT" >>events'
ALWAYS_NEAR, NEVER_NEAR = ["--near-limit", "100000 days"], ["--near-limit", "0s"]


def facts(folder, event):
    pairs = (folder / f"{event}.env").read_text().split("\0")
    return dict(pair.split("=", 1) for pair in pairs if pair), json.loads(
        (folder / f"{event}.json").read_text()
    )


@pytest.mark.parametrize(
    ("notice", "events"), [(NEVER_NEAR, ["growing"]), (ALWAYS_NEAR, ["growing", "near-limit"])]
)
def test_the_command_runs_once_for_each_event_and_gets_the_facts(tmp_path, notice, events):
    trace = tmp_path / "trace.bin"
    with Watch(tmp_path, trace, "--on-growth", SAVE_FACTS, *notice) as watch:
        with Keeper(trace) as job:
            job.epochs(10, 0)
            assert watch.await_epoch(10)["verdict"] == "stable" and not (tmp_path / "events").exists()
            job.epochs(10, 1024)
            watch.await_message(rf"\({events[-1]}\): the command")
            job.epochs(1, 1024)
            watch.await_epoch(21)
            host = Path(f"/proc/{job.pid}/task/{job.pid}/children").read_text().strip()
        watch.await_end()
        assert watch.wait() == 0
    assert (tmp_path / "events").read_text().split() == events
    variables, update = facts(tmp_path, events[-1])
    assert update["verdict"] == variables["LEAKSCAN_VERDICT"] == "growing"
    assert blamed(update["findings"][0]) == KEEPS
    assert (Path(variables["LEAKSCAN_FILE"]).name, int(variables["LEAKSCAN_LINE"])) == KEEPS
    assert (variables["LEAKSCAN_PID"], variables["LEAKSCAN_TRACE"]) == (host, str(trace))
    assert int(variables["LEAKSCAN_MEMORY_BYTES"]) == update["memory_bytes"] > MIB
    assert int(variables["LEAKSCAN_SECONDS_TO_LIMIT"]) == round(update["forecast"]["seconds_left"])


def test_the_jobs_names_are_never_run_and_an_ended_job_has_no_pid(tmp_path):
    name = "$(touch ran)`touch ran`'; touch ran; '\"; touch ran"
    job = record(tmp_path, [*views.COMMAND, name], env=views.ENV, name=f"{name}.bin")
    leakscan(
        "watch", job.trace, "--on-growth", SAVE_FACTS, *ALWAYS_NEAR, cwd=tmp_path, env={"LEAKSCAN_PID": 1}
    )
    variables, _ = facts(tmp_path, "growing")
    assert (variables["LEAKSCAN_FUNCTION"], variables["LEAKSCAN_RUNNING"]) == (name, "0")
    assert "LEAKSCAN_PID" not in variables
    assert (tmp_path / "events").read_text() == "growing\n" and not (tmp_path / "ran").exists()


def test_a_command_that_hangs_or_fails_is_reported_and_stops_nothing(tmp_path):
    command = (
        'if [ $LEAKSCAN_EVENT = growing ]; then echo $$ >pid; exec sleep 900; fi; echo "no disk"; exit 3'
    )
    with Keeper(tmp_path / "trace.bin") as job:
        job.epochs(8, 1024)
        with Watch(tmp_path, "trace.bin", "--on-growth", command, *ALWAYS_NEAR) as watch:
            pid_file = tmp_path / "pid"
            wait_until(lambda: pid_file.exists() and pid_file.read_text())
            try:
                job.epochs(1, 1024)
                watch.await_epoch(9)
                watch.stdout.close()
                watch.await_message(r"\(growing\): the command is still running")
                watch.await_message(r"no disk\n.*\(near-limit\): the command failed \(exit status: 3\)")
                job.end()
                assert watch.wait() == 0 and not has_ended(int(pid_file.read_text()))
            finally:
                os.kill(int(pid_file.read_text()), signal.SIGKILL)
