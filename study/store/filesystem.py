"""A folder on any fsspec file system, with atomic writes and plain errors."""

import logging
import os
import re
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

import fsspec

from study.errors import StudyError

FORMAT = 1  # of the run store and the tables
OUTAGE_SECONDS = 600  # how long a running study waits for remote storage to come back
T = TypeVar("T")


def check_format(found: int, where: str) -> None:
    if found > FORMAT:
        raise StudyError(f"{where} has format {found}, from a newer release; upgrade to open it")


def open_filesystem(url: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """S3 keys and endpoints come from the usual AWS variables and files, so that no spec holds a secret."""
    if "://" not in url:
        return fsspec.filesystem("file"), str(Path(url).expanduser().absolute())
    if "@" in url.split("/")[2]:
        raise StudyError("a URL must not hold credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    if not url.startswith("s3://"):
        return fsspec.url_to_fs(url)
    if not re.fullmatch(r"[\w.:-]+", bucket := url.split("/")[2]):
        raise StudyError(f"{url}: {bucket!r} cannot be a bucket's name; give your own, or a local folder")
    # A cached listing would miss what other studies write; a concurrent read costs extra requests.
    limits = {"retries": {"max_attempts": 1}, "connect_timeout": 5}
    filesystem, root = fsspec.url_to_fs(
        url, use_listings_cache=False, max_concurrency=1, config_kwargs=limits
    )
    filesystem.retries = 2
    return filesystem, root


@contextmanager
def explained(url: str) -> Iterator[None]:
    """Turn a file system's error, of whatever class its library chose, into a message for the user."""
    try:
        yield
    except StudyError:
        raise
    except Exception as error:
        hint = "; check the bucket's name, your AWS credentials and AWS_ENDPOINT_URL" * url.startswith(
            "s3://"
        )
        raise StudyError(f"cannot use {url}: {error}{hint}") from error


class Folder:
    """Files by relative name. Once `check_writable` has passed, a remote folder waits out an outage."""

    def __init__(self, url: str) -> None:
        self.url, self.is_local, self._patience = url, "://" not in url, 0
        with explained(url):
            self.filesystem, self.root = open_filesystem(url)

    def __truediv__(self, name: str) -> "Folder":
        child = Folder(f"{self.url.rstrip('/')}/{name}")
        child._patience = self._patience
        return child

    def check_writable(self) -> None:
        probe = f".probe-{uuid.uuid4().hex}"
        self.write(probe, b"")
        self.remove([probe])
        self._patience = 0 if self.is_local else OUTAGE_SECONDS

    def read(self, name: str) -> bytes | None:
        def attempt() -> bytes | None:
            with suppress(FileNotFoundError, NotADirectoryError):
                return self.filesystem.cat_file(f"{self.root}/{name}")
            return None

        return self._patiently(attempt)

    def read_all(self, names: Sequence[str]) -> list[bytes | None]:
        return self._map(self.read, names)

    def write_all(self, contents: Mapping[str, bytes]) -> None:
        self._map(lambda name: self.write(name, contents[name]), list(contents))

    def write(self, name: str, content: bytes, durable: bool = False) -> None:
        """Readers see the old content or the new. `durable` content also survives a power cut."""
        if not self.is_local:
            # An object appears whole. No mkdir: s3fs would create a mistyped bucket.
            self._patiently(lambda: self.filesystem.pipe_file(f"{self.root}/{name}", content))
            return
        path = Path(self.root, name)
        draft = path.with_name(f".{uuid.uuid4().hex}.draft")
        with explained(self.url):
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(content)
                if durable:
                    file.flush()
                    os.fsync(file.fileno())
            draft.replace(path)

    def listing(self, name: str) -> dict[str, dict[str, Any]]:
        """fsspec's details of the entries of a subfolder, by their names."""

        def attempt() -> dict[str, dict[str, Any]]:
            with suppress(FileNotFoundError):
                entries = self.filesystem.ls(f"{self.root}/{name}".rstrip("/"), detail=True)
                return {entry["name"].rstrip("/").rpartition("/")[2]: entry for entry in entries}
            return {}

        return self._patiently(attempt)

    def remove(self, names: Sequence[str]) -> None:
        def attempt(name: str) -> None:
            with suppress(FileNotFoundError):
                self.filesystem.rm_file(f"{self.root}/{name}")

        self._map(lambda name: self._patiently(lambda: attempt(name)), names)

    def _map(self, action: Callable[[str], T], names: Sequence[str]) -> list[T]:
        if self.is_local or len(names) < 2:
            return list(map(action, names))
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(action, names))

    def _patiently(self, attempt: Callable[[], T]) -> T:
        deadline, warned = time.monotonic() + self._patience, False
        while True:
            try:
                with explained(self.url):
                    return attempt()
            except StudyError as error:
                if time.monotonic() >= deadline:
                    raise
                if not warned:
                    logging.getLogger("study").warning("Waiting for the storage: %s", error)
                warned = True
                time.sleep(1)
