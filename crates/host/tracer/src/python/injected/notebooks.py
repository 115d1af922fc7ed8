"""Counts and describes the cells that IPython runs, and gives it `%leakscan`.

IPython calls these hooks before and after a cell, never around it, so tracebacks stay as they are.
"""

import os  # IPython has imported both already.
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

NO_PROGRAM = "cannot find the leakscan program: put it on PATH, or set LEAKSCAN_BIN"
STOPPED = "this kernel's memory is no longer being recorded; the kernel's log says why"


def shown_source(typed: str, compiled: str) -> str:
    """The cell as it was typed, provided that its lines have the numbers of the compiled ones."""
    # IPython drops blank lines at the top.
    typed = typed[typed.rfind("\n", 0, len(typed) - len(typed.lstrip())) + 1 :]
    # A cell magic is compiled to one line. The report finds its body in the lines after that.
    has_same_lines = typed.startswith("%%") or typed.rstrip().count("\n") == compiled.rstrip().count("\n")
    return typed if has_same_lines else compiled


def as_c_text(text: str) -> str:
    return text.replace("\0", " ").encode("utf-8", "replace").decode()


def find_program() -> "str | None":
    """Looks where the shim does."""
    import shutil

    preloads = os.environ.get("LD_PRELOAD", "").replace(":", " ").split()
    folders = [os.path.dirname(library) for library in preloads if "leakshim" in library]
    return os.environ.get("LEAKSCAN_BIN") or shutil.which(
        "leakscan", path=":".join(folders + os.get_exec_path())
    )


class Execution:
    """A cell that the user is running."""

    def __init__(self, info: "Any") -> None:
        self.info = info
        self.number = 0  # Known once it is compiled.
        self.is_work = True


class Notebook:
    def __init__(self, hooks: "Any") -> None:
        self.shim, self.guard = hooks.shim, hooks.guard
        self.running: "Execution | None" = None
        self.hidden_files: "set[str]" = set()
        # The cells may change the environment and the folder.
        self.environment, self.program = dict(os.environ), find_program()

    def attach_to_shell(self, shell: "Any") -> None:
        shell.events.register("pre_run_cell", self.before_cell)
        shell.events.register("post_run_cell", self.after_cell)

        def leakscan(line: str) -> None:
            """Shows leakscan's report on this kernel so far. It takes the options of `leakscan report`."""
            self.show_report(line)

        shell.register_magic_function(leakscan)

    def before_cell(self, info: "Any" = None) -> None:
        # Only what the user runs goes into the history: not a front end's queries, nor a magic's body.
        if getattr(info, "store_history", False):
            self.running = Execution(info)

    def after_cell(self, result: "Any" = None) -> None:
        self.guard(self.count_cell)(result)

    def count_cell(self, result: "Any") -> None:
        ended = self.running
        # An interrupted cell may have no result.
        if ended is not None and (result is None or result.info.store_history):
            self.running = None
            if ended.is_work:
                self.shim.step_and_wait("cell")

    def describe_code(self, file: str, arguments: "tuple[Any, ...]", named: "dict[str, Any]") -> None:
        """Takes the result and the arguments of `CachingCompiler.cache`."""
        compiled, cell = arguments[0], self.running
        typed = named.get("raw_code") or compiled
        if cell is None:
            if file not in self.hidden_files:
                self.hidden_files.add(file)
                self.shim.describe_cell(file, 0, "", as_c_text(shown_source(typed, compiled)))
            return
        identity = ""
        if not cell.number:  # Any later code is run by the cell itself, as `%%capture` does.
            cell.number, typed = arguments[1], cell.info.raw_cell
            identity = str(getattr(cell.info, "cell_id", None) or "")
        self.shim.describe_cell(
            file, cell.number, as_c_text(identity), as_c_text(shown_source(typed, compiled))
        )

    def show_report(self, line: str) -> None:
        import shlex
        import subprocess

        usage_error = sys.modules["IPython.core.error"].UsageError
        if self.running is not None and len(self.running.info.raw_cell.strip().splitlines()) == 1:
            self.running.is_work = False
        trace = self.shim.trace_path()
        if not trace or not self.program:
            raise usage_error(NO_PROGRAM if trace else STOPPED)
        try:
            # The shim never traces this program. Without LD_PRELOAD it would be an untraced part of the job.
            done = subprocess.run(
                [self.program, "report", trace, *shlex.split(line)],
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except (OSError, ValueError) as error:
            raise usage_error(f"cannot run leakscan report: {error}") from None
        sys.stdout.write(done.stdout.decode("utf-8", "replace"))
        sys.stderr.write(done.stderr.decode("utf-8", "replace"))


def install(hooks: "Any", module: "Any") -> None:
    notebook, shell_class = Notebook(hooks), module.InteractiveShell
    compiler_class = sys.modules["IPython.core.compilerop"].CachingCompiler
    attach, describe = hooks.guard(notebook.attach_to_shell), hooks.guard(notebook.describe_code)
    real_init_magics, real_cache = shell_class.init_magics, compiler_class.cache

    def init_magics(self: "Any") -> "Any":
        result = real_init_magics(self)
        attach(self)
        return result

    def cache(self: "Any", *args: "Any", **kwargs: "Any") -> "Any":
        file = real_cache(self, *args, **kwargs)
        describe(file, args, kwargs)
        return file

    shell_class.init_magics = hooks.copy_metadata(init_magics, real_init_magics)
    compiler_class.cache = hooks.copy_metadata(cache, real_cache)
