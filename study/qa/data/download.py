"""A download that goes on where it broke off."""

import io
import shutil
import sys
from pathlib import Path
from typing import IO

CONNECT_SECONDS, STALL_SECONDS = 1.5, 30


def download(url: str, part: Path) -> None:
    """Add to `part` what it lacks of the file. Raises OSError once an attempt gets no further than the last."""
    with part.open("ab") as file:
        print(f"{'Resuming the download of' if file.tell() else 'Downloading'} {url}", file=sys.stderr)
        while True:
            had = file.tell()
            try:
                return _append_rest(url, file)
            except OSError:
                if file.tell() <= had:
                    raise


def _append_rest(url: str, file: IO[bytes]) -> None:
    import smart_open
    from urllib3.exceptions import HTTPError

    options = {"timeout": (CONNECT_SECONDS, STALL_SECONDS)}
    with smart_open.open(url, "rb", compression="disable", transport_params=options) as remote:
        try:
            if file.tell():
                remote.seek(file.tell())
        except io.UnsupportedOperation:  # this server sends only whole files
            file.seek(0)
            file.truncate()
            return _append_rest(url, file)
        try:
            shutil.copyfileobj(remote, file)
        except HTTPError as error:  # the connection broke or stalled
            raise ConnectionError(error) from error
