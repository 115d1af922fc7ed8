"""Hosts that bring jemalloc, tcmalloc or mimalloc."""

import pytest
from support.native import build, build_once, find_library
from support.product import KIB, MIB, PROGRAMS, SHIM, blamed, execute, line_of, preload, record
from support.sharing import once_per_run

SOURCES = PROGRAMS / "allocators"
ALLOCATORS = ["jemalloc", "tcmalloc_minimal", "mimalloc"]
FORMS = ["new", "array", "nothrow", "nothrow array"]
FORMS += ["aligned", "aligned array", "aligned nothrow", "aligned nothrow array", "malloc"]


@once_per_run
def as_program_and_plugin(folder, source):
    plugin = build(source, folder, "-shared", "-fPIC", name="plugin.so")
    return {
        "lazy": [build(source, folder, "-Wl,-z,lazy", name="lazy")],
        "bound at start": [build(source, folder, "-Wl,-z,now,-z,relro", "-fno-plt", name="bound")],
        "plugin": [build(PROGRAMS / "load_plugin.c", folder), plugin],
    }


@pytest.fixture
def operators():
    return as_program_and_plugin(SOURCES / "operators.cpp")


@pytest.fixture
def replaced():
    return as_program_and_plugin(SOURCES / "replaced.cpp")


def retained(report):
    return {blamed(f): f["bytes_per_epoch"] for f in report["findings"] if f["cause"] == "retained"}


def assert_every_form_is_seen(report):
    source = SOURCES / "operators.cpp"
    assert retained(report) == {line_of(source, form): (110 + 10 * i) * KIB for i, form in enumerate(FORMS)}


@pytest.mark.parametrize("form", ["lazy", "bound at start", "plugin"])
@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_every_new_and_delete(tmp_path, operators, allocator, form):
    report = record(
        tmp_path, operators[form], ["--exact"], env={"LD_PRELOAD": find_library(allocator)}
    ).report("--all")
    assert_every_form_is_seen(report)
    assert allocator in report["processes"][0]["allocator"]
    frames = [frame for survivor in report["survivors"] for frame in survivor["frames"]]
    assert not [frame for frame in frames if "churn" in (frame["function"] or "")]


# Debian's mimalloc is built as C, and aborts where it should throw.
@pytest.mark.parametrize("allocator", ["jemalloc", "tcmalloc_minimal"])
def test_bad_alloc_passes_through_and_recording_goes_on(tmp_path, operators, allocator):
    env = {"LD_PRELOAD": f"{SHIM}:{find_library(allocator)}", "LEAKSCAN_EXACT": "1"}
    recording = preload(tmp_path, [*operators["lazy"], "fail"], env=env)
    assert recording.host.stdout == "caught after 1\n"
    assert_every_form_is_seen(recording.report())


@pytest.mark.parametrize("allocator", ALLOCATORS)
def test_a_new_that_calls_malloc_is_sampled_once(tmp_path, allocator):
    source = SOURCES / "small_blocks.cpp"
    env = {"LD_PRELOAD": find_library(allocator)}
    found = retained(record(tmp_path, [build_once(source)], ["--sample", "4k"], env=env).report())
    for form in ["plain", "aligned"]:
        assert found[line_of(source, form)] == pytest.approx(2 * MIB, rel=0.15)


def test_jemallocs_own_interface(tmp_path):
    source = SOURCES / "extended.c"
    report = record(
        tmp_path, [build(source, tmp_path, f"-l:{find_library('jemalloc')}")], ["--exact"]
    ).report()
    expected = {"mallocx": 110, "rallocx": 120, "xallocx": 160}
    assert retained(report) == {line_of(source, mark): size * KIB for mark, size in expected.items()}


@pytest.mark.parametrize("form", ["lazy", "plugin"])
@pytest.mark.parametrize("allocator", [None, "jemalloc"])
def test_replaced_operators_bind_as_they_did(tmp_path, replaced, allocator, form):
    env = {"LD_PRELOAD": find_library(allocator)} if allocator else {}
    usual = execute(replaced[form], env=env).stdout
    assert usual == ("0 0\n" if allocator and form == "plugin" else "1 1\n")
    assert record(tmp_path, replaced[form], env=env).host.stdout == usual
