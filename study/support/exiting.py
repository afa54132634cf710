"""What a process that leaves by `os._exit` must do first."""

import gc
import io
import sys
from contextlib import suppress


def flush_open_files() -> None:
    files = [item for item in gc.get_objects() if issubclass(type(item), io.IOBase)]
    for file in [sys.stdout, sys.stderr, *files]:
        with suppress(Exception):  # closed already, or not open for writing
            file.flush()
