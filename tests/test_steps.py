"""Steps, from `leakscan_step` and from the hooks in frameworks."""

import pytest
from support import native, pythons, sharing
from support.product import KIB, PROGRAMS, blamed, execute, line_of, record, report, work_of

STEPS, TRAINING = PROGRAMS / "work/steps.c", PROGRAMS / "work/training.py"


def record_steps(folder, *arguments, **options):
    return record(folder, [native.build_once(STEPS), *arguments], **options)


def test_steps_do_nothing_without_the_shim():
    assert int(execute([native.build_once(STEPS), "threads"]).stdout) > 2_000_000


def test_threads_and_signal_handlers_lose_no_step_and_leave_a_small_trace(tmp_path):
    recording = record_steps(tmp_path, "threads")
    assert work_of(recording.report()) == ("step", int(recording.host.stdout))
    assert recording.trace.stat().st_size < 64 * KIB


@pytest.mark.parametrize("flags", [[], ["--exact"]])
def test_steps_neither_wait_for_a_stopped_collector_nor_run_ahead_of_their_memory(tmp_path, flags):
    found = record_steps(tmp_path, "ahead", flags=flags).report()
    assert (found["verdict"], found["work"]["count"]) == ("growing", 5000)
    assert blamed(found["findings"][0]) == line_of(STEPS, "leak")
    assert found["findings"][0]["bytes_per_unit"] == pytest.approx(1000, rel=0.01)


@pytest.mark.parametrize(
    ("unit", "env", "count"),
    [
        ("batch", {}, 3003),
        # Ranks carry on from the last slice before they began, which may lack their parent's last few steps.
        ("batch", {"RANK": 0}, pytest.approx(2002, abs=32)),
        ("request", {"SLURM_PROCID": 0}, 3003),
    ],
)
def test_processes_add_up_unless_they_are_ranks_and_a_killed_one_counts(tmp_path, unit, env, count):
    assert work_of(record_steps(tmp_path, "children", unit, env=env).report()) == (unit, count)


def test_units_and_labels_past_their_limits_get_notices(tmp_path):
    found = record_steps(tmp_path, "limits").report()
    assert work_of(found) == ("a_unit_with_a_name_of_32_letters", 100)
    notices = " ".join(notice["text"] for notice in found["notices"])
    assert 'far too long to be a word" was not counted' in notices
    assert '"unit17" was not counted' in notices and "unit16" not in notices
    assert "label was longer than 4,096 bytes" in notices


@sharing.once_per_run
def training(folder):
    """The folder with a trace for each way to train, and the steps that each way took."""
    host = record(folder, [pythons.frameworks(), TRAINING], env={"GLOO_SOCKET_IFNAME": "lo"}).host
    lines = [line.split() for line in host.stdout.splitlines() if line.startswith("took ")]
    return folder, {way: int(steps) for _, way, steps in lines}


def test_every_way_to_train_counts_each_step_once():
    (folder, taken), counted, before = training(), {}, 0
    for way in taken:
        work = report(folder / f"{way}.bin")["work"]
        assert work["unit"] == "step"
        counted[way], before = work["count"] - before, work["count"]
    assert len(taken) == 10 and counted == taken


def test_a_trainer_run_of_under_one_epoch_grows_per_step():
    found = report(training()[0] / "trainer_then_evaluation.bin")
    assert found["verdict"] == "growing"
    assert blamed(found["findings"][0]) == line_of(TRAINING, "leak")
    assert found["findings"][0]["bytes_per_unit"] == pytest.approx(256 * KIB, rel=0.05)
