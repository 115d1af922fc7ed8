"""What only a real GPU can show. `scripts/test-gpu` runs these; the usual test command does not."""

import pytest
from support import pythons
from support.product import MIB, PROGRAMS, ROOT, blamed, execute, line_of, record

SOURCE = PROGRAMS / "gpu/pinned.cu"


@pytest.fixture(scope="module", params=["static", "shared"])
def program(request, tmp_path_factory):
    output = tmp_path_factory.mktemp("nvcc") / "pinned"
    flags = ["-g", "-std=c++17", f"-cudart={request.param}", f"-I{ROOT}/shim/include", "-ldl"]
    execute(["nvcc", SOURCE, "-o", output, *flags])
    return output


def profile(folder, argv):
    """A host that the runtime turns away (error 103) fails here, with that number."""
    recording = record(folder, argv)
    report = recording.report()
    print(recording.host.stdout, report["reconciliation"], report["growth_by_memory"])
    return report


def pinned(report):
    return [finding for finding in report["findings"] if finding["memory"] == "pinned"]


@pytest.mark.parametrize("way", ["large", "small", "vmm"])
def test_a_leak_is_seen_and_counted_once(tmp_path, program, way):
    report = profile(tmp_path, [program, way])
    [finding] = pinned(report)
    assert finding["bytes_per_epoch"] == 4 * MIB
    frames = [{"blame": frame} for frame in finding["stacks"][0]["frames"]]
    assert line_of(SOURCE, way) in map(blamed, frames)
    assert report["growth"]["bytes_per_epoch"] == pytest.approx(4 * MIB, rel=0.1)


def test_registered_memory_is_counted_once(tmp_path, program):
    report = profile(tmp_path, [program, "registered"])
    assert [finding["bytes_per_epoch"] for finding in report["registered"]] == [4 * MIB]
    assert report["growth"]["bytes_per_epoch"] == pytest.approx(4 * MIB, rel=0.1)


def test_a_host_pool_shows_as_growth(tmp_path, program):
    assert profile(tmp_path, [program, "pool"])["verdict"] == "growing"


@pytest.mark.parametrize("way", ["freed", "reset", "cudaFree"])
def test_every_release_is_seen(tmp_path, program, way):
    assert pinned(profile(tmp_path, [program, way])) == []


@pytest.mark.parametrize("batches", ["drop", "keep"])
@pytest.mark.parametrize("framework", ["torch", "cupy"])
def test_frameworks(tmp_path, framework, batches):
    if framework == "torch":
        python, source = pythons.frameworks(), PROGRAMS / "cuda/torch_batches.py"
    else:
        python, source = pythons.environment("cupy-cuda13x"), PROGRAMS / "gpu/cupy_buffers.py"
    report = profile(tmp_path, [python, source, batches])
    expected = [(line_of(source, "pinned"), 4 * MIB)] if batches == "keep" else []
    assert [(blamed(finding), finding["bytes_per_epoch"]) for finding in pinned(report)] == expected
    assert report["verdict"] == ("growing" if batches == "keep" else "stable")
