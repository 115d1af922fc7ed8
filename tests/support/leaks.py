"""Recordings of small C programs that hold what they are told to, for tests of the reading commands."""

from support import native
from support.product import PROGRAMS, record

SOURCE = PROGRAMS / "commands/leaks.c"
SIZES = PROGRAMS / "commands/sizes.c"


def build(folder, added_lines=0, name=SOURCE.name):
    """A checkout of the program in that folder, with its lines moved down."""
    folder.mkdir(exist_ok=True)
    (folder / name).write_text("\n" * added_lines + SOURCE.read_text())
    return native.build(folder / name, folder, name="leaks")


def trace(program, *args, name=None):
    """The arguments are the epochs, the KiB of each of the three leaks, and a label."""
    name = name or "-".join(map(str, args)) + ".bin"
    return record(program.parent, [program, *args], ["--exact"], name=name).trace


def sized_trace(folder, *args):
    """The arguments are the epochs, and the MiB of the model, of a brief spike and of a fatal rise."""
    program = folder / SIZES.stem
    if not program.exists():
        native.build(SIZES, folder)
    status = 137 if len(args) > 3 else 0
    return record(folder, [program, *args], ["--exact"], name="-".join(map(str, args)), status=status).trace
