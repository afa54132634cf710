"""Python's garbage collector looks through everything a process holds, on whichever thread is running."""

import gc
import sys
from collections.abc import Iterator
from contextlib import contextmanager

MANY_MODULES = 200


@contextmanager
def uncollected() -> Iterator[None]:
    """Pause the collector. If a large library is imported meanwhile, it never looks through that."""
    modules, was_on = len(sys.modules), gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if len(sys.modules) > modules + MANY_MODULES:
            gc.freeze()
        if was_on:
            gc.enable()
