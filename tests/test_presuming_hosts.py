"""Programs that replace a part of the C library, or rely on how the kernel laid them out."""

import os

import pytest
from support.native import build_once
from support.product import PROGRAMS, SHIM, execute, preload, record

HERE = PROGRAMS / "presuming"


@pytest.mark.parametrize("flags", [(), ("-fno-pie", "-no-pie")], ids=["pie", "fixed"])
def test_a_linked_in_allocator_gets_its_blocks_back_from_every_function(tmp_path, flags):
    recording = record(tmp_path, [build_once(HERE / "own_allocator.c", *flags)])
    assert recording.host.stdout == "kept\n"
    assert any("ahead of the shim" in notice["text"] for notice in recording.report()["notices"])


def test_a_wrapper_may_call_its_function_by_another_name(tmp_path):
    found = record(tmp_path, [build_once(HERE / "own_wrappers.c")], status=7).report()
    assert found["processes"][0]["exit"] == {"code": 7}


def test_a_program_may_write_its_title_over_its_environment(tmp_path):
    recording = preload(tmp_path, [build_once(HERE / "retitled.c")])
    assert recording.host.stdout == f"retitled {SHIM}\n" and recording.report()["complete"]


def test_also_when_the_last_variable_is_a_relative_preload(tmp_path):
    relative = os.path.relpath(SHIM, tmp_path)
    done = execute(["env", f"LD_PRELOAD={relative}", build_once(HERE / "retitled.c")], cwd=tmp_path)
    assert done.stdout == f"retitled {tmp_path}/{relative}\n"
