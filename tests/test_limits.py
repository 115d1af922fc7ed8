"""The limits that a scheduler or a container sets on the job and its collector."""

from pathlib import Path

import pytest
from support.native import build_once
from support.product import LEAKSCAN, MIB, PROGRAMS, execute, leakscan, record, report

CANNOT_TELL = 3
WORKERS = PROGRAMS / "kernel/workers.c"


def assert_cannot_tell(trace, cause):
    found = report(trace)
    assert not found["complete"] and found["verdict"] != "stable"
    assert any(cause in notice["text"] for notice in found["notices"] if notice["kind"] == "lost-events")
    leakscan("check", trace, "--max-growth", "100MiB", status=CANNOT_TELL)


@pytest.mark.parametrize("limit", [16, 20, 21, 22, 23, 24, 27, 30])
def test_a_collector_that_is_short_of_descriptors_says_so(tmp_path, limit):
    limited = ["sh", "-c", f'ulimit -n {limit} && exec "$@"', "-"]
    execute([*limited, LEAKSCAN, "run", build_once(WORKERS), "plain"], cwd=tmp_path)
    assert_cannot_tell(tmp_path / "trace.bin", "ulimit -n")


def test_two_descriptors_for_each_process_are_enough(tmp_path):
    limited = ["sh", "-c", f'ulimit -n {2 * 13 + 32} && exec "$@"', "-"]
    execute([*limited, LEAKSCAN, "run", build_once(WORKERS), "plain"], cwd=tmp_path)
    found = report(tmp_path / "trace.bin")
    assert found["complete"]
    assert found["growth"]["bytes_per_epoch"] == pytest.approx(12 * MIB, rel=0.15)


def test_workers_that_cannot_reach_the_collector_are_missed_aloud(tmp_path):
    assert_cannot_tell(record(tmp_path, [build_once(WORKERS), "cramped"]).trace, "could not reach")


def test_the_limit_of_a_hidden_parent_group_is_the_forecasts(tmp_path, unshare):
    """In a mount namespace of the test's own, a folder of its files lies over the control groups."""
    groups = tmp_path / "groups"
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        own = groups / line.split(":", 2)[2].lstrip("/")
        own.mkdir(parents=True, exist_ok=True)
        (own / "memory.limit_in_bytes").write_text("9223372036854771712\n")
        (own / "memory.stat").write_text(f"cache 0\nrss 0\nhierarchical_memory_limit {900 * MIB}\n")
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    places = [m[1] for m in mounts if m[2] == "cgroup2" or (m[2] == "cgroup" and "memory" in m[3])]
    cover = "".join(f"mount --bind groups {place} && " for place in places)
    covered = [*unshare, "--mount", "sh", "-c", f'{cover}exec "$@"', "-"]
    execute([*covered, LEAKSCAN, "run", build_once(WORKERS), "plain"], cwd=tmp_path)
    assert report(tmp_path / "trace.bin")["limit"] == {"bytes": 900 * MIB, "source": "cgroup"}
