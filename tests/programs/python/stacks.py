"""Leaks one block in each of many situations, and prints the stack that the interpreter itself saw there."""

import asyncio
import ctypes
import json
import os
import sys
import threading

libc = ctypes.CDLL(None)
holding_gil = ctypes.PyDLL(None)
LARGE = b"x" * 300000  # Always recorded.
seen = {}


def stack():
    frame, frames = sys._getframe(1), []
    while frame:
        code = frame.f_code
        frames.append([code.co_name, os.fsencode(code.co_filename).decode(errors="replace"), frame.f_lineno])
        frame = frame.f_back
    return frames


def leak(name, library=libc):
    seen[name], _ = stack(), library.strdup(LARGE)


def recurse(depth):
    return recurse(depth - 1) if depth else leak("recursion")


def generator():
    leak("generator")
    try:
        yield
    except ValueError:
        leak("throw")
        yield


def delegate():
    yield from generator()


async def task():
    await asyncio.sleep(0)
    leak("asyncio")


async def tasks():
    await asyncio.gather(task())


class Special:
    def __init__(self, leaks):
        if leaks:
            leak("specialised constructor")

    def __del__(self):
        if "finalizer" not in seen:
            leak("finalizer")


def far_apart():
    source = "def far():\n    total = 0\n" + "    total += 1\n" * 300 + "\n" * 400 + "    leak('long table')"
    exec(compile(source + "\nfar()", "far.py", "exec"), {"leak": leak})


def short_lived():
    # Each of these is likely to get the address of the one before.
    for n in range(40):
        source = "\n" * (n // 2) + f"def brief(): leak('short-lived {n}')\nbrief()"
        scope = {"leak": leak}
        exec(compile(source, f"brief{n % 2}.py", "exec"), scope)
        scope.clear()


def foreign_names():
    for name, file in [("café", "/é/a.py"), ("训练", "/数据/b.py"), ("f", "/🐍/c.py"), ("g", "/\udcff/d.py")]:
        exec(compile(f"def {name}(): leak({name!r})\n{name}()", file, "exec"), {"leak": leak})


def call_through_c(function):
    libc.pthread_once(ctypes.byref(ctypes.c_int()), ctypes.CFUNCTYPE(None)(function))


def foreign_thread():
    start = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)(lambda _: leak("foreign thread"))
    thread = ctypes.c_ulong()
    libc.pthread_create(ctypes.byref(thread), None, start, None)
    libc.pthread_join(thread, None)


def main():
    leak("without the GIL")
    leak("with the GIL", holding_gil)
    recurse(400)
    call_through_c(lambda: call_through_c(lambda: leak("through C")))
    running = delegate()
    next(running)
    running.throw(ValueError)
    loop = asyncio.new_event_loop()
    loop.run_until_complete(tasks())
    loop.close()
    for n in range(100):
        Special(n == 99)
    thread = threading.Thread(target=leak, args=["thread"])
    thread.start()
    thread.join()
    foreign_thread()
    far_apart()
    short_lived()
    foreign_names()


if __name__ == "__main__":
    main()
    print(json.dumps(seen))
