"""Epochs from the Python package, from hooks in frameworks and from a named function."""

import os
import pty
import subprocess
import sys
import textwrap

import pytest
from support import pythons
from support.product import LEAKSCAN, PROGRAMS, ROOT, execute, record, report, user_env

HERE = PROGRAMS / "epochs"
PACKAGE = {"PYTHONPATH": ROOT / "python"}


def counts(found):
    """How many epochs each source began."""
    return {entry["source"]: entry["count"] for entry in found["epochs"]["recorded"]}


def record_on_terminal(folder, argv):
    """The report of a run whose standard streams are a terminal."""
    ours, theirs = pty.openpty()
    command = [LEAKSCAN, "run", "-o", folder / "trace.bin", "--", *argv]
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen(command, cwd=folder, env=user_env({"TERM": "xterm"}), **streams) as run:
        os.close(theirs)
        shown = b""
        with pytest.raises(OSError), open(ours, "rb", buffering=0) as terminal:  # EIO, once all have left.
            while True:
                shown += terminal.read(65536)
    assert run.returncode == 0, shown.decode(errors="replace")
    return report(folder / "trace.bin")


def script(folder, source, name="script.py"):
    (folder / name).write_text(textwrap.dedent(source))
    return folder / name


@pytest.mark.parametrize(
    ("source", "program", "piped", "on_terminal"),
    [
        ("keras", "keras_fit.py", "keras", "tensorflow.keras"),
        ("lightning", "lightning_fit.py", "lightning", "pytorch_lightning"),
        ("transformers", "trainer_fit.py", "", ""),
        ("torch", "torch_loops.py", "workers_with_loaders_of_their_own", "two_loaders"),
    ],
)
@pytest.mark.parametrize("output", ["piped", "terminal"])
def test_a_framework_run_reports_its_epochs(tmp_path, source, program, piped, on_terminal, output):
    argv = [pythons.frameworks(), HERE / program]
    if output == "piped":
        found = record(tmp_path, [*argv, piped]).report()
    else:
        found = record_on_terminal(tmp_path, [*argv, on_terminal])
    assert (found["epochs"]["source"], found["epochs"]["count"]) == (source, 5)
    # These loops of PyTorch's have no optimizer.
    steps = {"keras": 20, "lightning": 10, "transformers": 10, "torch": None}[source]
    assert (found["work"] and found["work"]["count"]) == steps


def test_a_method_by_the_name_that_transformers_exports(tmp_path):
    flags = ["--epoch-function", "transformers:Trainer.training_step"]
    found = record(tmp_path, [pythons.frameworks(), HERE / "trainer_fit.py"], flags).report()
    assert (counts(found)["function"], counts(found)["transformers"]) == (10, 5)


def test_every_shape_of_pytorch_loop_gives_one_marker_an_epoch():
    argv = [
        pythons.frameworks(),
        HERE / "count_torch_marks.py",
        ROOT / "crates/host/tracer/src/python/injected",
    ]
    marks = dict(line.split() for line in execute(argv).stdout.splitlines())
    assert len(marks) == 13 and marks == dict.fromkeys(marks, "5")


@pytest.mark.parametrize("version", ["3.6", "3.15"])
@pytest.mark.parametrize("inject", [1, 0])
def test_the_package_marks_epochs(tmp_path, version, inject):
    source = (
        "import leakscan\nleakscan.epoch()\nprint(list(leakscan.epochs([1, 'é', None])) == [1, 'é', None])"
    )
    env = {**PACKAGE, "LEAKSCAN_INJECT": inject, "LC_ALL": "C.UTF-8"}
    argv = [pythons.interpreter(version), script(tmp_path, source)]
    assert execute(argv, env=env).stdout == "True\n"
    assert counts(record(tmp_path, argv, env=env).report())["api"] == 4


@pytest.mark.parametrize(("version", "inject"), [("3.6", 1), ("3.15", 0)])
def test_the_package_counts_steps(tmp_path, version, inject):
    source = "import leakscan\nfor _ in range(1000): leakscan.step('image')"
    argv, env = [pythons.interpreter(version), "-c", source], {**PACKAGE, "LEAKSCAN_INJECT": inject}
    assert execute(argv, env=env).stderr == ""
    work = record(tmp_path, argv, env=env).report()["work"]
    assert (work["unit"], work["count"]) == ("image", 1000)


def test_the_package_keeps_no_item_alive():
    source = """
        import leakscan, weakref
        for item in leakscan.epochs(set() for _ in range(1)):
            reference = weakref.ref(item)
            del item
            print(reference())
    """
    assert execute([sys.executable, "-c", textwrap.dedent(source)], env=PACKAGE).stdout == "None\n"


NAMED = """
    import asyncio, inspect, pickle
    import engine
    from engine import imported

    def plain(n, *, twice=False):
        "Documented."
        return 2 * n if twice else n

    async def waits():
        return 7

    class Trainer:
        def method(self): return self
        @staticmethod
        def static(n): return n

    for n in range(3):
        assert plain(n, twice=True) == 2 * n and plain.__doc__ == "Documented."
        assert asyncio.new_event_loop().run_until_complete(waits()) == 7
        assert Trainer().method().static(n) == imported(n) == engine.Loop.run(n) == n
    assert all(pickle.loads(pickle.dumps(f)) is f for f in (plain, imported))
    assert list(inspect.signature(plain).parameters) == ["n", "twice"]
    assert inspect.iscoroutinefunction(waits)
    assert type(engine.__loader__).__name__ == type(engine.__spec__.loader).__name__ == "SourceFileLoader"
    assert __import__("sys").gettrace() is None
"""
ENGINE = """
    def imported(n): return n
    class Loop:
        @classmethod
        def run(cls, n): return n
"""


def run_named(folder, name, python=sys.executable):
    script(folder, ENGINE, "engine.py")
    return record(folder, [python, script(folder, NAMED)], env={"LEAKSCAN_EPOCH_FUNCTION": name}).report()


@pytest.mark.parametrize(
    "name", ["plain", "__main__:waits", "Trainer.method", "Trainer.static", "imported", "engine:Loop.run"]
)
def test_a_named_function_marks_epochs_and_behaves_as_before(tmp_path, name):
    assert counts(run_named(tmp_path, name))["function"] == 3


@pytest.mark.parametrize("version", ["3.6", "3.15"])
def test_a_function_in_a_module_on_the_oldest_and_newest_python(tmp_path, version):
    assert counts(run_named(tmp_path, "engine.imported", pythons.interpreter(version)))["function"] == 3


LAZY = """
    import importlib
    HOMES = {"Loop": ".engine", "imported": ".engine"}
    def __getattr__(name):
        if name == "engine":
            return importlib.import_module(".engine", __name__)
        if name not in HOMES:
            raise AttributeError(name)
        return getattr(importlib.import_module(HOMES[name], __name__), name)
"""


@pytest.mark.parametrize(
    "name", ["lazy:Loop.run", "lazy.imported", "lazy:engine.imported", "lazy.alias:renamed"]
)
def test_any_name_that_can_be_imported_is_found_and_not_imported_early(tmp_path, name):
    (tmp_path / "lazy").mkdir()
    script(tmp_path, LAZY, "lazy/__init__.py")
    script(tmp_path, ENGINE, "lazy/engine.py")
    script(tmp_path, "from lazy import imported as renamed", "lazy/alias.py")
    source = """
        import sys, lazy
        assert "lazy.engine" not in sys.modules
        from lazy.engine import Loop
        from lazy.alias import renamed
        for n in range(3):
            assert Loop.run(n) == renamed(n) == n
    """
    recording = record(tmp_path, [sys.executable, script(tmp_path, source)], ["--epoch-function", name])
    assert counts(recording.report())["function"] == 3


def test_a_function_of_the_script_in_a_spawned_process(tmp_path):
    source = """
        import multiprocessing
        def step(): pass
        def work(): step(), step(), step()
        if __name__ == "__main__":
            multiprocessing.get_context("spawn").Process(target=work).start()
    """
    argv = [sys.executable, script(tmp_path, source)]
    assert counts(record(tmp_path, argv, ["--epoch-function", "step"]).report())["function"] == 3


@pytest.mark.parametrize(("name", "reason"), [("missing", "was not found"), ("Trainer", "not a function")])
def test_a_name_that_marks_nothing_gets_a_notice(tmp_path, name, reason):
    assert any(name in n["text"] and reason in n["text"] for n in run_named(tmp_path, name)["notices"])


@pytest.mark.parametrize("version", ["3.6", "3.11", "3.15"])
def test_injection_imports_nothing_and_can_be_turned_off(tmp_path, version):
    argv = [
        pythons.interpreter(version),
        "-IS",
        "-c",
        "import sys; print(len(sys.meta_path), *sorted(sys.modules))",
    ]
    finders, *modules = execute(argv).stdout.split()
    assert record(tmp_path, argv).host.stdout.split() == [str(int(finders) + 1), *modules]
    assert record(tmp_path, argv, env={"LEAKSCAN_INJECT": 0}).host.stdout.split() == [finders, *modules]


def test_a_framework_that_fails_to_import_raises_its_own_error(tmp_path):
    (tmp_path / "keras").mkdir()
    script(tmp_path, "raise ValueError('broken')", "keras/callbacks.py")
    host = record(tmp_path, [sys.executable, script(tmp_path, "import keras.callbacks")], status=1).host
    assert "ValueError: broken" in host.stderr


def test_hooks_do_not_depend_on_a_sample_firing(tmp_path):
    argv = [sys.executable, "-S", script(tmp_path, "def f(): pass\nf(); f()")]
    recording = record(tmp_path, argv, ["--sample", "1GiB"], env={"LEAKSCAN_EPOCH_FUNCTION": "f"})
    assert counts(recording.report())["function"] == 2


def test_hooking_a_function_does_not_run_its_annotations(tmp_path):
    source = """
        def train(model: DefinedLater): ...
        for _ in range(3):
            train(None)
        DefinedLater = int
        assert train.__annotations__ == {"model": int}
        """
    argv = [pythons.interpreter("3.14"), script(tmp_path, source)]
    assert counts(record(tmp_path, argv, ["--epoch-function", "train"]).report())["function"] == 3


@pytest.mark.parametrize("version", ["3.6", "3.14"])
def test_what_a_signal_handler_raises_inside_a_hook_reaches_the_job(tmp_path, version):
    source = """
        import signal

        def time_out(*arguments):
            if arguments[1].f_code.co_filename.startswith("<leakscan"):
                raised.append(True)
                raise TimeoutError
            signal.setitimer(signal.ITIMER_REAL, 0.0001)

        def train(): ...

        raised = []
        signal.signal(signal.SIGALRM, time_out)
        for _ in range(20):
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.0001)
                while not raised:
                    train()
            except TimeoutError:
                raised.clear()
            assert not raised
        """
    record(tmp_path, [pythons.interpreter(version), script(tmp_path, source)], ["--epoch-function", "train"])
