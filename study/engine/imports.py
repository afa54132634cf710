"""Imports are most of what a short study costs."""

import gc
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module

MANY_MODULES = 200


@contextmanager
def imported_meanwhile(*modules: str) -> Iterator[None]:
    """For a block that mostly waits. A module that cannot be imported says so where it is used."""
    with ThreadPoolExecutor(1, "study-imports") as thread:
        thread.map(import_module, modules)
        yield


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the garbage collector. If a large library is imported meanwhile, it never looks through that."""
    before = len(sys.modules)
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > before + MANY_MODULES:
            gc.freeze()
        gc.enable()
