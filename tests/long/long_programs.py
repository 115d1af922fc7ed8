"""gcc, git, node and java at work, and exact totals against valgrind's."""

import pytest
from support.hosts import MODES
from support.product import ROOT
from support.real import SCRIPTS, check_unchanged, heap_at_exit

LOCK = ROOT / "Cargo.lock"
COMMANDS = [
    ["ls", "-lR", ROOT / "crates"],
    ["grep", "-rc", "uns.fe", ROOT / "crates"],
    ["find", ROOT / "crates", "-regex", ".*rs"],
    ["sed", "-E", "s/([a-z]+) = /\\1:/", LOCK],
    ["tar", "cf", "crates.tar", "-C", ROOT, "crates"],
    ["readelf", "-a", "/bin/sh"],
]


@pytest.mark.parametrize("name", SCRIPTS)
def test_real_work_is_unchanged(name, tmp_path):
    check_unchanged(name, MODES, 20, tmp_path)


@pytest.mark.parametrize("argv", COMMANDS, ids=lambda argv: argv[0])
def test_exact_totals_are_valgrinds(argv, tmp_path):
    valgrinds, ours = heap_at_exit(argv, tmp_path)
    print(f"\n{argv[0]}: valgrind {valgrinds}, leakscan {ours}")
    assert ours == valgrinds


def test_git_has_valgrinds_blocks(tmp_path):
    """Not its bytes: git leaves a large block untouched, and those count by their resident part."""
    valgrinds, ours = heap_at_exit(["git", "-C", ROOT, "log", "--stat", "-30"], tmp_path)
    print(f"\ngit: valgrind {valgrinds}, leakscan {ours}")
    assert ours[1] == valgrinds[1] and ours[0] <= valgrinds[0]
