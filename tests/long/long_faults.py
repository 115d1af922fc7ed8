"""The faults that take too long for CI."""

import time

from support.jobs import Job, build_steered, kill_both_at_random


def test_a_hundred_joint_kills(tmp_path):
    program = build_steered(tmp_path)
    for seed in range(100):
        folder = tmp_path / str(seed)
        folder.mkdir()
        kill_both_at_random(program, folder, seed)


def test_the_collector_is_stopped_for_a_minute(tmp_path):
    job = Job(build_steered(tmp_path), tmp_path, bare=True).do(*["epoch"] * 6)
    rounds = []
    with job.collector_stopped():
        end = time.monotonic() + 60
        while time.monotonic() < end:
            start = time.monotonic()
            job.do("epoch", "flood", "fork", "spawn")
            rounds.append(time.monotonic() - start)
            time.sleep(2)
    print(f"\nthe first round of work took {rounds[0]:.1f} s, and later ones at most {max(rounds[1:]):.1f} s")
    [told] = job.finish()
    assert "the collector does not answer" in told
    found = job.report()
    assert not found["complete"] and found["epochs"]["count"] >= 6
