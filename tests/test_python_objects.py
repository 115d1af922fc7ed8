"""Small objects, which CPython allocates without malloc."""

import sys

import pytest
from support import pythons
from support.product import PROGRAMS, blamed, line_of, record

PROGRAM = PROGRAMS / "python/small_objects.py"
EPOCHS = {"LEAKSCAN_EPOCH_FUNCTION": "train_epoch"}
KINDS = {
    "str": "str(n).rjust(60)",
    "containers": "(kept, [kept, kept], {'kept': kept})",
    "large str": "str(n).rjust(1980)",
    "shrunk bytes": "os.read(feed(), 2000)",
}


def run(folder, python, kind, flags=(), options=(), **env):
    """The report, and the bytes an epoch that the program says it kept."""
    program = folder / PROGRAM.name
    program.write_text(PROGRAM.read_text().replace(KINDS["str"], KINDS[kind]))
    recording = record(folder, [python, *options, program], flags, env={**EPOCHS, **env})
    return recording.report(), int(recording.host.stdout)


def check_the_only_leak(report, expected, memory="python"):
    [finding] = [f for f in report["findings"] if f["cause"] == "retained" and f["share"] > 0.01]
    assert (blamed(finding), finding["memory"]) == (line_of(PROGRAM, "leak"), memory)
    assert finding["bytes_per_epoch"] == pytest.approx(expected, rel=0.01, abs=3 * finding["error_bytes"])


@pytest.mark.parametrize("version", pythons.VERSIONS)
def test_strings_amid_churn_of_strings(tmp_path, version):
    report, kept = run(tmp_path, pythons.interpreter(version), "str", COUNT=10000)
    assert (report["verdict"], report["epochs"]["count"]) == ("growing", 8)
    check_the_only_leak(report, kept)


@pytest.mark.parametrize("version", pythons.VERSIONS)
def test_free_lists_do_not_move_the_blame(tmp_path, version):
    report, kept = run(tmp_path, pythons.interpreter(version), "containers", ["--exact"], ["-S"], COUNT=1000)
    # Without the GIL, a list's items have a header that getsizeof leaves out.
    check_the_only_leak(report, kept + 8 * 1000 * version.endswith("t"))


DESTRUCTOR_PROBE = """
import ctypes
kept = []
def train_epoch():
    kept.extend([[n] for n in range(20000)])
for _ in range(8):
    train_epoch()
# Without the bypass, the type's destructor is the interpreter's own, and not a function of the shim.
dealloc = ctypes.c_void_p.from_address(id(list) + 48)
info = (ctypes.c_char_p * 4)()
ctypes.CDLL(None).dladdr(dealloc, info)
print(info[0].decode())
"""


@pytest.mark.parametrize(
    ("value", "is_on", "is_valid"),
    [("", True, True), ("1", True, True), ("0", False, True), (" Off", False, True), ("nope", False, False)],
)
def test_the_free_list_bypass_can_be_turned_off_alone(tmp_path, value, is_on, is_valid):
    program = tmp_path / "probe.py"
    program.write_text(DESTRUCTOR_PROBE)
    argv = [pythons.interpreter("3.11"), program]
    recording = record(tmp_path, argv, env={**EPOCHS, "LEAKSCAN_FREE_LISTS": value})
    report = recording.report()
    assert ("leakshim" in recording.host.stdout) == is_on
    assert ("set it to 1 or 0" not in recording.host.stderr) == is_valid
    assert (report["epochs"]["count"], report["findings"][0]["memory"]) == (8, "python")
    [notice] = [notice for notice in report["notices"] if notice["kind"] == "blame-may-shift"]
    assert ("LEAKSCAN_FREE_LISTS" not in notice["text"]) == is_on


def test_nor_when_sampling_and_the_report_names_the_lists_that_remain(tmp_path):
    report, kept = run(tmp_path, pythons.interpreter("3.11"), "containers", ["--sample", "4k"])
    check_the_only_leak(report, kept)
    [notice] = [notice for notice in report["notices"] if notice["kind"] == "blame-may-shift"]
    assert "floats" in notice["text"]


@pytest.mark.parametrize(
    ("version", "kind", "allocator", "memory"),
    [
        ("3.11", "large str", "pymalloc", "heap"),
        ("3.11", "shrunk bytes", "pymalloc", "heap"),
        ("3.11", "str", "malloc", "heap"),
        ("3.11", "str", "debug", "python"),
        ("3.14", "large str", "mimalloc", "python"),
        ("3.14t", "large str", "default", "python"),
    ],
)
def test_no_byte_is_counted_twice(tmp_path, version, kind, allocator, memory):
    python = pythons.interpreter(version)
    check_the_only_leak(*run(tmp_path, python, kind, ["--exact"], PYTHONMALLOC=allocator), memory)


@pytest.mark.parametrize("version", ["3.6", "3.11", "3.13", "3.15"])
@pytest.mark.parametrize("options", [[], ["-X", "tracemalloc"]])
def test_tracemalloc_may_start_and_stop(tmp_path, version, options):
    python = pythons.interpreter(version)
    check_the_only_leak(*run(tmp_path, python, "str", ["--exact"], options, STOP_TRACEMALLOC=1, COUNT=1000))


@pytest.mark.parametrize("version", ["3.6", "3.11", "3.13", "3.15", "3.14t"])
def test_deep_nests_are_freed_without_recursion(tmp_path, version):
    source = "nest = None\nfor _ in range(100000): nest = ([{'a': nest}],)\ndel nest\nprint('freed')"
    recording = record(tmp_path, [pythons.interpreter(version), "-S", "-c", source], ["--exact"])
    assert recording.host.stdout == "freed\n"


def test_without_injection_the_report_says_that_blame_may_shift(tmp_path):
    source = "kept = []\nfor n in range(10): print('Epoch', n, flush=True); kept += map(str, range(99999))"
    report = record(tmp_path, [sys.executable, "-c", source], env={"LEAKSCAN_INJECT": 0}).report()
    assert report["findings"][0]["memory"] == "mapping"
    assert any("whole arenas" in notice["text"] for notice in report["notices"])
