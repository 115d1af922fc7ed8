"""A pytest marker that repeats a test as epochs, and fails it if memory grows.

    @pytest.mark.leakscan(max_growth="64KiB")
    def test_step(): ...

Run the tests with `leakscan run pytest`.
"""

import gc
import os
import shutil
import subprocess
import sysconfig
from typing import Any, Callable, Iterator, List, Optional, Sequence, Union

import pytest

import leakscan
from leakscan import _shim

_MARKER = (
    "leakscan(max_growth=None, epochs=12, warmup=None, suppress=None, collect=True): "
    "repeat the test as epochs, and fail it if memory grows by more than max_growth in each"
)
_NOT_TRACED = (
    "this test is marked leakscan, but its memory is not being recorded. "
    "Run `leakscan run pytest ...`, or leave such tests out with -m 'not leakscan'."
)
_Size = Union[int, str]


class _Gate:
    """The marker's arguments."""

    def __init__(
        self,
        max_growth: Union[_Size, Sequence[_Size], None] = None,
        *,
        epochs: int = 12,
        warmup: Optional[int] = None,
        suppress: Union[str, "os.PathLike[str]", None] = None,
        collect: bool = True,
    ) -> None:
        if not isinstance(epochs, int) or epochs < 1:
            raise TypeError(f"epochs must be a positive whole number, not {epochs!r}")
        self.epochs, self.collect = epochs, collect
        limits = max_growth if isinstance(max_growth, (list, tuple)) else [max_growth]
        self.flags = [f"--max-growth={limit}" for limit in limits if limit is not None]
        if warmup is not None:
            self.flags.append(f"--warmup={warmup}")
        if suppress is not None:
            self.flags.append(f"--suppress={os.fspath(suppress)}")

    def run(self, item: Any, run_once: Callable[[], None], trace: str) -> None:
        # Test names repeat among workers and reruns, and may be longer than a label.
        label = f"{os.urandom(4).hex()} {item.name[:40]}".encode("ascii", "ignore").decode()
        for _ in range(self.epochs):
            self._mark(label)
            run_once()
            # A unittest case stores its failure or skip here, and does not raise it.
            if getattr(item, "_excinfo", None):
                return
        self._mark(label)
        check = subprocess.run(
            [_program(), "check", f"--label={label}", *self.flags, "--", trace],
            cwd=str(item.config.rootpath),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            encoding="utf-8",
            errors="replace",
        )
        if check.returncode != 0:
            pytest.fail(f"leakscan check ended with code {check.returncode}\n{check.stdout}", pytrace=False)

    def _mark(self, label: str) -> None:
        if self.collect:
            gc.collect()
        leakscan.epoch(label)
        _shim.flush()


def _program() -> str:
    folders: List[str] = [sysconfig.get_path("scripts"), *os.get_exec_path()]
    # `leakscan run` sets the variable. Under a bare preload the program may lie beside the shim.
    preloads = os.environ.get("LD_PRELOAD", "").replace(":", " ").split()
    beside_shim = [os.path.dirname(library) for library in preloads if "leakshim" in library]
    found = os.environ.get("LEAKSCAN_BIN") or shutil.which("leakscan", path=":".join(beside_shim + folders))
    if not found:
        pytest.fail("cannot find the leakscan program: put it on PATH, or set LEAKSCAN_BIN", pytrace=False)
    return os.path.abspath(str(found))


def pytest_configure(config: Any) -> None:
    config.addinivalue_line("markers", _MARKER)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_call(item: Any) -> Iterator[None]:
    marker = item.get_closest_marker("leakscan")
    if marker is None:
        yield
        return
    run_once = item.runtest

    def run_as_epochs() -> None:
        try:
            gate = _Gate(*marker.args, **marker.kwargs)
        except TypeError as error:
            raise pytest.fail.Exception(f"bad leakscan marker: {error}", pytrace=False) from None
        trace = _shim.trace_path()
        if trace is None:
            pytest.fail(_NOT_TRACED, pytrace=False)
        gate.run(item, run_once, trace)

    # Replacing the method, and not the hook, also covers unittest cases and other plugins' items.
    item.runtest = run_as_epochs
    yield
    del item.runtest
