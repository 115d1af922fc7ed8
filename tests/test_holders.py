"""--holders: who keeps the memory of each finding."""

import sys

import pytest
from support import native, pythons
from support.product import KIB, PROGRAMS, ROOT, blamed, line_of, record

AWKWARD = PROGRAMS / "holders/uses_awkward.py"
KINDS = PROGRAMS / "holders/kinds.py"
LIBRARIES = PROGRAMS / "holders/libraries.py"
MOMENTS = PROGRAMS / "holders/moments.py"
RECORDS = PROGRAMS / "holders/records.py"
UNDISTURBED = PROGRAMS / "holders/undisturbed.py"

# By the mark on the allocating line: the state, the path, the container's type and the objects'.
PLAIN = {
    "global": ("reachable", "history", "list", "bytes"),
    "untracked": ("reachable", "by_patient", "dict", "bytes"),
    "nested": ("reachable", "nested", "list", "bytes"),
    "attribute": ("reachable", "trainer.outputs", "deque", "array"),
    "private": ("reachable", "trainer.__cache", "dict", "bytearray"),
    "class": ("reachable", "Trainer.registry", "list", "bytes"),
    "slot": ("reachable", "slotted.items", "list", "bytes"),
    "closure": ("reachable", "record.__closure__.seen", "list", "bytes"),
    "default": ("reachable", "remember.__defaults__[*]", "list", "bytes"),
    "generator": ("reachable", "source.<locals>.kept", "list", "bytes"),
    "loop": ("reachable", "main.<temporary>.<locals>.done", "list", "bytes"),
    "local": ("reachable", "main.<locals>.losses", "list", "bytes"),
    "thread": ("reachable", "wait_for_ever.<locals>.batch", None, "bytes"),
    "memoryview": ("reachable", "views", "list", "bytearray"),
    "mmap": ("reachable", "maps", "list", "mmap"),
    "list itself": ("reachable", "numbers", "list", None),
    "small": ("reachable", "texts", "set", "str"),
    "cycle": ("garbage", None, None, "bytes"),
    "count": ("unowned", None, None, "bytes"),
    "weakly known": ("unowned", None, "Record", "bytes"),
    "native": ("unowned", None, None, None),
}
IN_LIBRARIES = {
    "dict": ("reachable", "frames", "dict", "ndarray"),
    "view": ("reachable", "corners", "list", "ndarray"),
    "object array": ("reachable", "ragged", "ndarray", "ndarray"),
    "tensor": ("reachable", "tensors", "list", "Tensor"),
    "storage": ("reachable", "storages", "list", "UntypedStorage"),
    "from_numpy": ("reachable", "shared", "list", "Tensor"),
    "subclass": ("reachable", "main.<locals>.watched", "list", "Watched"),
    "image": ("reachable", "images", "list", "ImagingCore"),
    "graph": ("reachable", "main.<locals>.total", None, "Tensor"),
    "tensor in a cycle": ("garbage", None, None, "Tensor"),
    "cycle through an array": ("unowned", None, None, "ndarray"),
}
BATCHES = ("reachable", "train.<locals>.batches", "list", "bytes")


def record_holders(folder, program, *arguments, python=sys.executable, **options):
    return record(folder, [python, program, *arguments], ["--holders"], **options)


def holder(report, program, mark):
    """That of the largest finding on the marked line."""
    found = [finding["holder"] for finding in report["findings"] if blamed(finding) == line_of(program, mark)]
    assert found and found[0], f"no holder for {mark}"
    return found[0]


def holder_fields(holder):
    types = [holder[part] and holder[part]["type"] for part in ("container", "object")]
    return (holder["state"], holder["path"], *types)


@pytest.mark.parametrize("version", pythons.VERSIONS)
def test_plain_python(tmp_path, version):
    report = record_holders(tmp_path, KINDS, python=pythons.interpreter(version)).report()
    assert {mark: holder_fields(holder(report, KINDS, mark)) for mark in PLAIN} == PLAIN
    assert holder(report, KINDS, "lru_cache")["path"] == "load.<lru_cache>"
    assert holder(report, KINDS, "BytesIO")["path"] == "streams"
    assert holder(report, KINDS, "chain")["path"].startswith("chain")
    assert holder(report, KINDS, "nested")["note"] == "at nested[*].payload[*]"
    assert 2 <= holder(report, KINDS, "global")["container"]["length"] <= 10
    assert sorted(holder(report, KINDS, "cycle")["cycle"]) == ["Child", "Parent", "list"]
    assert "secret" not in str([finding["holder"] for finding in report["findings"]])


def test_arrays_tensors_and_images(tmp_path):
    python, env = pythons.frameworks(), {"PYTHONPATH": ROOT / "python"}
    report = record_holders(tmp_path, LIBRARIES, python=python, env=env).report()
    holders = {mark: holder(report, LIBRARIES, mark) for mark in IN_LIBRARIES}
    assert {mark: holder_fields(found) for mark, found in holders.items()} == IN_LIBRARIES
    assert holders["dict"]["object"] == {"type": "ndarray", "shape": [8, 96, 96], "dtype": "float32"}
    assert holders["tensor"]["object"] == {"type": "Tensor", "shape": [300, 400], "dtype": "int32"}
    assert holders["view"]["object"]["shape"] == [512, 512]
    assert "a view keeps the whole array" in holders["view"]["note"]
    assert "autograd graph" in holders["graph"]["note"]
    assert "cannot see into" in holders["cycle through an array"]["note"]


@pytest.mark.parametrize(("version", "numpy"), [("3.6", "numpy==1.19.5"), ("3.12", "numpy==2.4.6")])
def test_fields_of_record_arrays(tmp_path, version, numpy):
    report = record_holders(tmp_path, RECORDS, python=pythons.environment(numpy, version=version)).report()
    assert holder_fields(holder(report, RECORDS, "packed")) == ("reachable", "table", "ndarray", "bytes")
    assert holder_fields(holder(report, RECORDS, "nested")) == ("reachable", "nested", "ndarray", "bytes")


@pytest.mark.parametrize("version", ["3.6", "3.12", "3.14t"])
def test_an_extensions_fields_may_hold_anything(tmp_path, version):
    python, program = pythons.interpreter(version), PROGRAMS / "holders/uses_half_made.py"
    native.build_extension(PROGRAMS / "holders/half_made.c", tmp_path, python)
    report = record_holders(tmp_path, program, tmp_path, python=python).report()
    assert holder_fields(holder(report, program, "payload")) == (
        "reachable",
        "half_made.shell.payload",
        "list",
        "bytes",
    )


@pytest.mark.parametrize("version", ["3.8", "3.12"])
def test_an_extension_may_crash_hang_or_borrow_any_name(tmp_path, version):
    python = pythons.interpreter(version)
    native.build_extension(PROGRAMS / "holders/awkward.c", tmp_path, python)
    report = record_holders(tmp_path, AWKWARD, tmp_path, "broken", python=python).report()
    assert holder_fields(holder(report, AWKWARD, "named")) == ("reachable", "named", "list", "bytes")
    assert holder(report, AWKWARD, "named")["note"] == "at named[*].<bytes>"
    # The box crashes when it is asked for its references, but its field still points at the list.
    assert holder_fields(holder(report, AWKWARD, "hidden")) == ("reachable", "hidden", "list", "bytes")


def test_long_chains_of_native_pointers_are_followed(tmp_path):
    native.build_extension(PROGRAMS / "holders/awkward.c", tmp_path, sys.executable, "-g0")
    report = record_holders(tmp_path, AWKWARD, tmp_path, "deep").report()
    assert holder_fields(holder(report, AWKWARD, "each")) == ("reachable", "chains", "list", "Chain")
    # One long chain could be chance, so only its first links are believed.
    alone = holder(report, AWKWARD, "alone")
    if alone["state"] is None:
        assert "lead to it from cache" in alone["note"]
    else:
        assert alone["path"] == "cache"


@pytest.mark.parametrize("version", ["3.6", "3.11", "3.13", "3.14t"])
def test_the_program_notices_nothing(tmp_path, version):
    python = pythons.interpreter(version)
    scanned = record_holders(tmp_path, UNDISTURBED, python=python)
    assert scanned.host.stdout == record(tmp_path, [python, UNDISTURBED], name="plain.bin").host.stdout
    report = scanned.report()
    assert holder_fields(holder(report, UNDISTURBED, "kept")) == ("reachable", "kept", "Touchy", "bytes")
    assert holder(report, UNDISTURBED, "garbage")["cycle"] == ["Touchy"]


@pytest.mark.parametrize(
    ("situation", "version"),
    [
        ("killed", "3.11"),
        ("unmarked", "3.11"),
        ("worker", "3.11"),
        ("thread", "3.6"),
        ("thread", "3.11"),
        ("printing_thread", "3.11"),
        ("silent_thread", "3.11"),
        ("silent_thread", "3.12"),
        ("busy", "3.11"),
        ("busy", "3.13t"),
        ("busy", "3.14t"),
        ("thread", "3.14t"),
    ],
)
def test_a_moment_is_found(tmp_path, situation, version):
    status = 137 if situation == "killed" else 0
    report = record_holders(
        tmp_path, MOMENTS, situation, python=pythons.interpreter(version), status=status
    ).report()
    assert holder_fields(holder(report, MOMENTS, "batches")) == BATCHES


@pytest.mark.parametrize("version", ["3.7", "3.11", "3.15"])
def test_frozen_garbage_needs_unfreezing(tmp_path, version):
    report = record_holders(tmp_path, MOMENTS, "frozen", python=pythons.interpreter(version)).report()
    frozen = holder(report, MOMENTS, "frozen")
    assert frozen["state"] == "garbage" and "gc.unfreeze()" in frozen["note"]
    assert holder_fields(holder(report, MOMENTS, "batches")) == BATCHES


def test_garbage_is_found_among_millions_of_objects(tmp_path):
    assert (
        holder(record_holders(tmp_path, MOMENTS, "huge").report(), MOMENTS, "among many")["state"]
        == "garbage"
    )


def test_the_users_class_is_named_and_the_look_is_dated(tmp_path):
    recording = record_holders(tmp_path, MOMENTS, "callbacks")
    found = holder(recording.report(), MOMENTS, "rows")
    assert found["path"] == "Handler.on_log.<locals>.self.callbacks[<Recorder>].rows"
    # A look in epoch n comes before that epoch's row.
    assert found["container"]["length"] in (found["epoch"] - 1, found["epoch"])
    assert found["earlier"]["length"] in (found["earlier"]["epoch"] - 1, found["earlier"]["epoch"])
    assert found["earlier"]["length"] < found["container"]["length"]
    assert found["as_of"].startswith(f"epoch {found['epoch']} of 10; its length was ")
    assert found["as_of"] in recording.text()


def test_the_scans_memory_is_not_growth(tmp_path):
    report = record_holders(tmp_path, MOMENTS, "healthy").report()
    assert report["verdict"] == "stable"
    assert all(finding["bytes_per_epoch"] < 16 * KIB for finding in report["findings"])


def test_every_view_shows_the_holder_and_a_report_without_one_suggests_the_flag(tmp_path):
    scanned = record_holders(tmp_path, MOMENTS, "killed", status=137)
    assert "held by" in scanned.text() and "train.<locals>.batches" in scanned.text()
    assert "gc.collect() will not help" in scanned.text("--format", "html")
    assert "--holders" not in scanned.text()
    plain = record(tmp_path, [sys.executable, MOMENTS, "killed"], name="plain.bin", status=137)
    assert plain.report()["findings"][0]["holder"] is None and "--holders" in plain.text()
