"""NumPy's core tests."""

from support import pythons
from support.suites import run_suite


def test_core(tmp_path):
    python = pythons.environment("numpy==2.4.6", "pytest", "pytest-xdist", "hypothesis")
    pytest = [python, "-m", "pytest", "-q", "--junit-xml=results.xml", "-m", "not slow", "--pyargs"]
    traced, printed = run_suite(tmp_path, [*pytest, "numpy._core", "-n2"], traced=True)
    print("\nunder the shim:", printed.splitlines()[-1])
    assert sum(traced.values()) > 10_000
    if "FAILED" in printed or "ERROR" in printed:
        alone, printed = run_suite(tmp_path, [*pytest, "numpy._core", "--last-failed"], traced=False)
        print("those failures without it:", printed.splitlines()[-1])
        assert [name for name, passed in alone.items() if passed and not traced.get(name)] == []
