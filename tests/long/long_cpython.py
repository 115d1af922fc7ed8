"""A slice of CPython's own regression suite. The interpreter must come with its `test` package."""

import pytest
from support import pythons
from support.suites import cpython_regressions

TOPICS = (
    "threading multiprocessing_fork subprocess os signal gc ctypes mmap asyncio importlib tracemalloc sys"
)


@pytest.mark.parametrize("version", ["3.6", "3.10", "3.13"])
def test_regression_suite(version, tmp_path):
    modules = [f"test_{topic}" for topic in TOPICS.split()]
    passed, regressions = cpython_regressions(pythons.interpreter(version), modules, tmp_path)
    # It wants pymalloc's statistics, which CPython leaves out whenever its allocator is wrapped.
    assert passed > 3000 and set(regressions) <= {"test.test_sys.SysModuleTest.test_debugmallocstats"}
