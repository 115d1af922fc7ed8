"""Pinned memory, by every route, against a fake driver and a mock runtime."""

import pytest
from support import pythons
from support.native import build
from support.product import KIB, MIB, PAGE, PROGRAMS, ROOT, blamed, execute, leakscan, line_of, record

CUDA = PROGRAMS / "cuda"
SHARED = ("-shared", "-fPIC")


@pytest.fixture(scope="module")
def fake_cuda(tmp_path_factory):
    """A folder with libcuda.so.1 and libmock.so."""
    folder = tmp_path_factory.mktemp("cuda")
    build(CUDA / "fake_driver.c", folder, *SHARED, "-Wl,-Bsymbolic,-soname,libcuda.so.1", name="libcuda.so.1")
    build(CUDA / "mock_runtime.c", folder, *SHARED, name="libmock.so")
    return folder


@pytest.fixture(scope="module")
def real_runtime():
    """The folder with NVIDIA's runtime, which PyTorch depends on."""
    [library] = pythons.frameworks().parents[1].glob("lib/*/site-packages/nvidia/*/lib/libcudart.so.13")
    return library.parent


def profile(folder, fake_cuda, argv, **env):
    return record(folder, argv, env={"LD_LIBRARY_PATH": fake_cuda, **env}).report()


def profile_pytorch(folder, fake_cuda, *arguments):
    # Unpinned batches get mappings of their own, or they would fragment the heap between the kept ones.
    env = {"LD_PRELOAD": fake_cuda / "libmock.so", "MALLOC_MMAP_THRESHOLD_": 128 * KIB}
    return profile(folder, fake_cuda, [pythons.frameworks(), *arguments], **env)


def assert_pinned(report, source, expected):
    """Exactly those lines leak exactly that much, and no byte of it is counted as anything else."""
    found = {blamed(f): f["bytes_per_epoch"] for f in report["findings"] if f["memory"] == "pinned"}
    assert found == {line_of(source, mark): size for mark, size in expected.items()}
    assert sum(f["bytes_per_epoch"] for f in report["findings"] if f["memory"] != "pinned") < 100 * KIB


def test_program_linked_with_the_driver(tmp_path, fake_cuda):
    program = build(CUDA / "linked.c", tmp_path, fake_cuda / "libcuda.so.1")
    expected = {
        "host alloc": MIB,
        "alloc host": 768 * KIB + 100,
        "first lookup": 640 * KIB,
        "second lookup": 512 * KIB,
        "still mapped": 2 * MIB,
        "still referenced": 4 * MIB,
        "own context": 384 * KIB,
    }
    report = profile(tmp_path, fake_cuda, [program])
    assert_pinned(report, CUDA / "linked.c", expected)
    assert report["registered"] == []


@pytest.mark.parametrize("runtime", ["shared", "static", "in a plugin"])
def test_runtime_and_driver_count_a_block_once(tmp_path, fake_cuda, runtime):
    source = CUDA / "runtime_user.c"
    if runtime == "in a plugin":
        argv = [
            build(PROGRAMS / "load_plugin.c", tmp_path),
            build(source, tmp_path, *SHARED, fake_cuda / "libmock.so"),
        ]
    elif runtime == "shared":
        argv = [build(source, tmp_path, fake_cuda / "libmock.so")]
    else:
        # With its source among the system's files, it is not the user's code.
        flags = ("-c", f"-fdebug-prefix-map={CUDA}=/usr/include/cuda")
        argv = [build(source, tmp_path, build(CUDA / "mock_runtime.c", tmp_path, *flags, name="runtime.o"))]
    assert_pinned(profile(tmp_path, fake_cuda, argv), source, {"host alloc": MIB, "malloc host": 2 * MIB})


def test_device_reset_frees_everything(tmp_path, fake_cuda):
    program = build(CUDA / "runtime_user.c", tmp_path, fake_cuda / "libmock.so")
    assert profile(tmp_path, fake_cuda, [program, "reset"])["verdict"] == "stable"


def test_library_with_its_own_trampolines(tmp_path, fake_cuda):
    source = CUDA / "trampoline.c"
    argv = [build(PROGRAMS / "load_plugin.c", tmp_path), build(source, tmp_path, *SHARED, "-fno-inline")]
    assert_pinned(profile(tmp_path, fake_cuda, argv), source, {"through the trampoline": MIB})


def test_registered_memory_is_listed_but_not_added(tmp_path, fake_cuda):
    source = CUDA / "registered.c"
    report = profile(tmp_path, fake_cuda, [build(source, tmp_path, fake_cuda / "libmock.so")])
    first = report["findings"][0]
    assert (blamed(first), first["memory"]) == (line_of(source, "allocated"), "heap")
    assert report["growth"]["bytes_per_epoch"] == pytest.approx(2 * MIB, rel=0.05)
    registered = [(blamed(f), f["bytes_per_epoch"]) for f in report["registered"]]
    assert registered == [(line_of(source, "registered"), 2 * MIB)]


def test_a_limit_on_pinned_growth_covers_registered_memory(tmp_path, fake_cuda):
    program = build(CUDA / "registered_buffer.c", tmp_path, fake_cuda / "libmock.so")
    trace = record(tmp_path, [program], env={"LD_LIBRARY_PATH": fake_cuda}).trace
    said = leakscan("check", trace, "--max-growth", "pinned=0", status=1).stdout
    assert "pinned growth of +3 MiB/epoch" in said and "registered_buffer.c:" in said
    # The report lists only ten lines, which come to less than this.
    leakscan("check", trace, "--max-growth", "pinned=2.9MiB", status=1)
    leakscan("check", trace, "--max-growth", "pinned=3MiB")


@pytest.mark.parametrize(("variable", "kind"), [("LEAKSCAN_CUDA", "pinned"), ("LEAKSCAN_INJECT", "python")])
def test_a_limit_on_memory_that_was_not_recorded_does_not_pass(tmp_path, fake_cuda, variable, kind):
    program = build(CUDA / "registered_buffer.c", tmp_path, fake_cuda / "libmock.so")
    trace = record(tmp_path, [program], env={"LD_LIBRARY_PATH": fake_cuda, variable: 0}).trace
    said = leakscan("check", trace, "--max-growth", f"{kind}=0", status=3).stdout
    assert f"{kind} memory was not recorded" in said


@pytest.mark.parametrize("client", ["bindings", "ctypes"])
def test_python_clients_of_the_driver(tmp_path, fake_cuda, client):
    source = CUDA / "driver_client.py"
    assert_pinned(profile(tmp_path, fake_cuda, [pythons.frameworks(), source, client]), source, {client: MIB})


@pytest.mark.parametrize("batches", ["drop", "keep"])
def test_pytorch_loader_with_pinned_batches(tmp_path, fake_cuda, batches):
    source = CUDA / "torch_batches.py"
    report = profile_pytorch(tmp_path, fake_cuda, source, batches)
    assert report["verdict"] == ("growing" if batches == "keep" else "stable")
    assert_pinned(report, source, {"pinned": 4 * MIB} if batches == "keep" else {})


@pytest.mark.parametrize("flags", [[], ["--fixed"]])
def test_example(tmp_path, fake_cuda, flags):
    source = ROOT / "examples/pinned_buffers.py"
    report = profile_pytorch(tmp_path, fake_cuda, source, *flags)
    assert report["verdict"] == ("stable" if flags else "growing")
    assert_pinned(report, source, {} if flags else {"grows": 8 * MIB})


@pytest.mark.parametrize("library", ["libcudart.so.13", "libcudart_static.a"])
@pytest.mark.parametrize("driver", ["none", "fake"])
def test_real_runtime_fails_as_it_does_unprofiled(tmp_path, fake_cuda, real_runtime, library, driver):
    program = build(
        CUDA / "no_driver.c", tmp_path, real_runtime / library, f"-Wl,-rpath,{real_runtime}", "-lrt"
    )
    if driver == "none":
        # An unloadable file hides the driver of a machine that has one.
        (tmp_path / "libcuda.so.1").touch()
    env = {"LD_LIBRARY_PATH": fake_cuda if driver == "fake" else tmp_path}
    usual = execute([program], env=env).stdout
    recording = record(tmp_path, [program], env=env)
    assert recording.host.stdout == usual
    # It finds no driver, or one that lacks too much.
    assert usual.split()[0] == {"none": "35", "fake": "36"}[driver]
    assert not [block for block in recording.report("--all")["survivors"] if block["memory"] == "pinned"]


def test_dlsym_answers_as_before_in_a_process_without_cuda(tmp_path):
    source = CUDA / "lookups.c"
    argv = [build(source, tmp_path), build(source, tmp_path, *SHARED, "-DPLUGIN", name="plugin.so")]
    usual = execute(argv).stdout
    assert "default in_plugin: found" in usual and f"next page size: {PAGE}" in usual
    assert record(tmp_path, argv).host.stdout == usual


def test_tracking_can_be_turned_off(tmp_path, fake_cuda):
    program = build(CUDA / "runtime_user.c", tmp_path, fake_cuda / "libmock.so")
    report = profile(tmp_path, fake_cuda, [program], LEAKSCAN_CUDA="0")
    assert {finding["memory"] for finding in report["findings"]} - {None} == {"mapping"}
