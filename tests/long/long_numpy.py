"""NumPy's core tests."""

from support import pythons
from support.suites import run_suite


def test_core(tmp_path):
    python = pythons.environment("numpy==2.4.6", "pytest", "hypothesis")
    pytest = [
        python,
        "-m",
        "pytest",
        "-q",
        "--junit-xml=results.xml",
        "-m",
        "not slow",
        "--pyargs",
        "numpy._core",
    ]
    traced, _ = run_suite(tmp_path, pytest, traced=True)
    alone, _ = run_suite(tmp_path, pytest, traced=False)
    print(f"\n{len(alone)} cases; {sum(alone.values())} pass alone, {sum(traced.values())} under the shim")
    assert sum(alone.values()) > 10_000
    assert [name for name, passed in alone.items() if passed and not traced.get(name)] == []
