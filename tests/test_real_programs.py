"""A quick part of what scripts/torture does with programs that nobody here wrote."""

import pytest
from support import pythons
from support.hosts import Mode
from support.product import PROGRAMS
from support.real import SCRIPTS, check_unchanged, heap_at_exit
from support.suites import cpython_regressions


@pytest.mark.parametrize("name", SCRIPTS)
def test_real_work_is_unchanged(name, tmp_path):
    check_unchanged(name, [Mode(bare=True, exact=False), Mode(bare=False, exact=True)], 2, tmp_path)


@pytest.mark.parametrize(
    "argv", [["ls", "-lR", PROGRAMS], ["grep", "-rc", "mall.c", PROGRAMS]], ids=["ls", "grep"]
)
def test_exact_totals_are_valgrinds(argv, tmp_path):
    valgrinds, ours = heap_at_exit(argv, tmp_path)
    assert ours == valgrinds and ours[1] > 10


def test_some_of_cpythons_own_tests(tmp_path):
    modules = ["test_gc", "test_mmap", "test_tracemalloc", "test_fork1"]
    passed, regressions = cpython_regressions(pythons.interpreter("3.11"), modules, tmp_path)
    assert passed > 100 and regressions == []
