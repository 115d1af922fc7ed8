"""Work for programs that nobody here wrote, and a comparison of their heaps with valgrind's."""

import re
import shutil

from support.product import PROGRAMS, ROOT, execute, record
from support.pythons import unavailable

# Each script prints what must not change. $1 is the programs' folder, and $2 the checkout.
SCRIPTS = {
    "gcc": """
        for source in $(ls "$1"/hosts/*.c "$1"/hosts/*.cpp | head -n "$ROUNDS"); do
            gcc -O2 -pipe -c "$source" -o unit.o && cksum unit.o
        done
        gcc -O2 -flto -pthread "$1/hosts/coroutines.c" -o program && ./program""",
    "git": """
        export GIT_CONFIG_GLOBAL=/dev/null GIT_AUTHOR_DATE='@1 +0000' GIT_COMMITTER_DATE='@1 +0000'
        git() { command git -c user.name=test -c user.email=test@example.org -c gc.autoDetach=false "$@"; }
        git init -q -b main first && cp -r "$2/crates" first && cd first
        for round in $(seq "$ROUNDS"); do
            seq "$round" 7 50000 > numbers && git add -A && git commit -qm "Round $round"
        done
        git gc -q --aggressive && git clone -q --no-local . ../second && cd ../second
        git fsck && git log -p | cksum
        git grep -c --threads=4 unsafe | cksum && git blame numbers | cksum""",
    "node": 'node "$1/real/work.js"',
    "java": 'java "$1/real/Work.java"',
}


def require_program(program):
    if not shutil.which(program):
        unavailable(program)


def check_unchanged(name, modes, rounds, folder):
    require_program(name)
    command, env = ["sh", "-ec", SCRIPTS[name], "-", PROGRAMS, ROOT], {"ROUNDS": rounds}
    for place in ["alone", *map(str, modes)]:
        (folder / place).mkdir()
    alone = execute(command, env=env, cwd=folder / "alone")
    for mode in modes:
        recording = mode.record(folder / str(mode), command, env)
        assert alone.stdout and recording.host.stdout == alone.stdout
        assert not mode.bare or recording.host.stderr == alone.stderr
        found = recording.report()
        assert found["complete"], found["notices"]
        assert name in [process["command"][0] for process in found["processes"] if not process["untraced"]]


def heap_at_exit(argv, folder):
    """The (bytes, blocks) that valgrind finds in use at exit, and those that leakscan does."""
    require_program("valgrind")
    keep_everything = ["--run-libc-freeres=no", "--run-cxx-freeres=no", "--undef-value-errors=no"]
    printed = execute(["valgrind", *keep_everything, *argv], cwd=folder, status=None).stderr
    totals = re.findall(r"in use at exit: ([\d,]+) bytes in ([\d,]+) blocks", printed)[-1]
    survivors = record(folder, argv, ["--exact"], status=None).report("--all")["survivors"]
    heap = [entry for entry in survivors if entry["memory"] == "heap"]
    ours = tuple(sum(entry[key] for entry in heap) for key in ("bytes", "blocks"))
    return tuple(int(total.replace(",", "")) for total in totals), ours
