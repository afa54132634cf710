"""Run a script in a fork of this process as `python` would, but with the libraries already loaded.

The fork cannot end through the interpreter's own shutdown, which would return into the caller's code and
spend longer unloading torch than a small script trains. So it takes the steps that a script can observe.
Python has no public names for some of them; these are the ones that it and multiprocessing use.
"""

import atexit
import builtins
import ctypes
import gc
import io
import logging
import os
import random
import runpy
import signal
import sys
import threading
import weakref
from collections.abc import Mapping, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import NoReturn

from study.support.exiting import flush_open_files
from study.trainables.command.false_flags import refuse_if_parsed_as_true
from study.trainables.command.python import Script


def fork(
    script: Script, false_options: Sequence[str], environment: Mapping[str, str], output: int, unused: int
) -> int:
    sys.stdout.flush()
    sys.stderr.flush()
    seeded = random.getstate()
    if pid := os.fork():
        return pid
    try:
        random.setstate(seeded)  # a fork reseeds it
        os.environ.update(environment)
        os.close(unused)
        _redirect(output)
        _leave_inherited_objects_alone()
        refuse_if_parsed_as_true(false_options)
        inherited = set(sys.modules) - {"__main__", "__mp_main__"}
        exit_code = _run(script)
        threading._shutdown()  # type: ignore[attr-defined]
        atexit._run_exitfuncs()
        _shut_down(inherited, exit_code)
    finally:
        os._exit(1)


def _redirect(output: int) -> None:
    for name, descriptor, errors in [("stdout", 1, "strict"), ("stderr", 2, "backslashreplace")]:
        os.dup2(output, descriptor)
        raw = io.FileIO(descriptor, "w", closefd=False)
        stream = io.TextIOWrapper(raw, "utf-8", errors, line_buffering=True)  # keeps processes' lines whole
        setattr(sys, name, stream)
        setattr(sys, f"__{name}__", stream)
    os.close(output)


def _leave_inherited_objects_alone() -> None:
    """The script's exit must not, for one, remove a temporary folder that the caller made."""
    gc.freeze()
    for finalizer in list(weakref.finalize._registry):  # type: ignore[attr-defined]
        finalizer.atexit = False
    atexit._clear()


def _run(script: Script) -> int:
    main = sys.modules["__main__"] = sys.modules["__mp_main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins)
    words = ["-m", script.target] if script.is_module else [script.target]
    sys.argv, sys.orig_argv = [words[0], *script.arguments], [sys.executable, *words, *script.arguments]
    sys.path.insert(0, str(script.import_folder))
    try:
        if script.is_module:
            runpy._run_module_as_main(script.target)  # type: ignore[attr-defined]
        else:
            file = str(Path(script.target).absolute())
            vars(main).update(__file__=file, __cached__=None, __loader__=SourceFileLoader("__main__", file))
            exec(compile(Path(file).read_bytes(), file, "exec", dont_inherit=True), vars(main))
    except SystemExit as ending:
        if isinstance(ending.code, int | None):
            return (ending.code or 0) % 256
        print(ending.code, file=sys.stderr)
        return 1
    except BaseException as error:
        assert error.__traceback__
        error.with_traceback(error.__traceback__.tb_next)  # without this function's frame
        sys.excepthook(type(error), error, error.__traceback__)
        return 128 + signal.SIGINT if isinstance(error, KeyboardInterrupt) else 1
    return 0


def _shut_down(inherited_modules: set[str], exit_code: int) -> NoReturn:
    try:
        # The standard library may have registered these three before the fork.
        weakref.finalize._exitfunc()  # type: ignore[attr-defined]
        if processes := sys.modules.get("multiprocessing.util"):
            processes._exit_function()
        logging.shutdown()
        flush_open_files()  # first, since the collector may close a file before its buffer
        for name in sys.modules.keys() - inherited_modules:
            del sys.modules[name]
        gc.collect()
        flush_open_files()
        ctypes.CDLL(None).fflush(None)  # what C code has printed
    finally:
        os._exit(exit_code)
