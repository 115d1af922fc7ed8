"""`%leakscan` for a kernel in which the shim has not registered it. It says what to do."""

import shlex
import sys
from typing import Any

from leakscan import _shim

_NOT_TRACED = """\
This kernel's memory is not being recorded. To get a kernel whose memory is, run this once in a terminal:

    {python} -m ipykernel install --user --name leakscan --env LD_PRELOAD "$(leakscan shim-path)"

Then reload the page and choose the kernel "leakscan". In a terminal, use `leakscan run ipython`."""

_NOT_INJECTED = """\
This kernel's memory is being recorded, but injection into Python is off, so its cells are not counted.
Start it without --no-inject and LEAKSCAN_INJECT=0, or get the report so far in a terminal:

    leakscan report {trace}"""


def _explain(line: str) -> None:
    """Says how to get a kernel whose memory leakscan records."""
    trace = _shim.trace_path()
    if trace is None:
        print(_NOT_TRACED.format(python=shlex.quote(sys.executable)))
    else:
        print(_NOT_INJECTED.format(trace=shlex.quote(trace)))


def register_magic(shell: Any) -> None:
    if shell.find_line_magic("leakscan") is None:
        shell.register_magic_function(_explain, magic_name="leakscan")
