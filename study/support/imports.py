"""Imports are most of what a short study costs."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module


@contextmanager
def imported_meanwhile(*modules: str) -> Iterator[None]:
    """For a block that mostly waits. A module that cannot be imported says so where it is used."""
    with ThreadPoolExecutor(1, "study-imports") as thread:
        thread.map(import_module, modules)
        yield
