"""A folder on any fsspec file system, with atomic writes and plain errors."""

import logging
import os
import shutil
import time
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from fsspec import AbstractFileSystem
from fsspec.callbacks import Callback

from study.errors import StudyError
from study.support.filesystem import explained, open_filesystem

OUTAGE_SECONDS = 600  # how long a running study waits for remote storage to come back
ABANDONED_SECONDS = 3600  # a younger file may belong to a write that is under way
CHUNK_BYTES = 8 << 20  # of a large file


def check_format(found: int, known: int, where: str) -> None:
    if found > known:
        raise StudyError(f"{where} has format {found}, from a newer release; upgrade to open it")


class Folder:
    """Files by relative name. Once `check_writable` has passed, a remote folder waits out an outage."""

    def __init__(self, url: str) -> None:
        self.url, self.is_local, self._patience = url, "://" not in url, 0
        self.is_s3 = url.startswith("s3://")
        with explained(url):
            self.filesystem, self.root = open_filesystem(url)

    def __truediv__(self, name: str) -> Folder:
        child = Folder(f"{self.url.rstrip('/')}/{name}")
        child._patience = self._patience
        return child

    def check_writable(self) -> None:
        probe = f".probe-{uuid.uuid4().hex}"
        self.write(probe, b"")
        self.remove([probe])
        self._patience = 0 if self.is_local else OUTAGE_SECONDS

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes | None:
        def attempt() -> bytes | None:
            with suppress(FileNotFoundError, NotADirectoryError):
                return self.filesystem.cat_file(f"{self.root}/{name}", start=start, end=end)
            return None

        return self._patiently(attempt)

    def read_all(self, names: Sequence[str], last_bytes: int | None = None) -> list[bytes | None]:
        return self._map(lambda name: self.read(name, -last_bytes if last_bytes else None), names)

    def size(self, name: str) -> int:
        """Zero for a file that is not there."""

        def attempt() -> int:
            with suppress(FileNotFoundError):
                return self.filesystem.size(f"{self.root}/{name}")
            return 0

        return self._patiently(attempt)

    def write_all(self, contents: Mapping[str, bytes]) -> None:
        self._map(lambda name: self.write(name, contents[name]), list(contents))

    def write(self, name: str, content: bytes, durable: bool = False) -> None:
        """Readers see the old content or the new. `durable` content also survives a power cut."""
        if not self.is_local:
            # An object appears whole. No mkdir: s3fs would create a mistyped bucket.
            self._patiently(lambda: self.filesystem.pipe_file(f"{self.root}/{name}", content))
            return
        with self._drafted(name, durable) as draft:
            draft.write(content)

    def upload(self, name: str, file: Path, proceed: Callable[[], None] = lambda: None) -> None:
        """A durable `write` of a file of any size. `proceed` is called between its chunks."""
        if not self.is_local:
            # Once all is sent, giving up would leave a file that nothing names.
            callback = Callback(hooks={"proceed": lambda size, sent: proceed() if sent < size else None})
            put = partial(self._for_large_files.put_file, callback=callback, **self._in_parts)
            self._patiently(lambda: put(str(file), f"{self.root}/{name}"))
            return
        with file.open("rb") as source, self._drafted(name, durable=True) as draft:
            while chunk := source.read(CHUNK_BYTES):
                proceed()
                draft.write(chunk)

    def download(self, name: str, file: Path) -> None:
        """For reading only. What is missing arrives as an empty file."""

        def attempt() -> None:
            try:
                if self.is_local:
                    _link(Path(self.root, name), file)
                else:
                    self._for_large_files.get_file(f"{self.root}/{name}", str(file), **self._in_parts)
            except FileNotFoundError:
                file.write_bytes(b"")

        self._patiently(attempt)

    def listing(self, name: str) -> dict[str, dict[str, Any]]:
        """fsspec's details of the entries of a subfolder, by their names."""

        def attempt() -> dict[str, dict[str, Any]]:
            with suppress(FileNotFoundError, NotADirectoryError):
                entries = self.filesystem.ls(f"{self.root}/{name}".rstrip("/"), detail=True)
                return {entry["name"].rstrip("/").rpartition("/")[2]: entry for entry in entries}
            return {}

        return self._patiently(attempt)

    def files(self, name: str) -> dict[str, dict[str, Any]]:
        """fsspec's details of every file below a subfolder, by their paths within it."""
        top = f"{self.root}/{name}".rstrip("/")

        def attempt() -> dict[str, dict[str, Any]]:
            if self.is_s3:  # s3fs's `find` takes a time that is quadratic in the subfolders
                bucket, _, prefix = f"{top}/".partition("/")
                objects = self.s3_entries("list_objects_v2", "Contents", Bucket=bucket, Prefix=prefix)
                return {
                    each["Key"].removeprefix(prefix): each | {"size": each["Size"]}
                    for each in objects
                    if not each["Key"].endswith("/")  # some tools mark a folder so
                }
            found = self.filesystem.find(top, detail=True)
            return {path[len(top) + 1 :]: entry for path, entry in found.items() if path != top}

        return self._patiently(attempt)

    def s3_entries(self, operation: str, field: str, **arguments: Any) -> Iterator[dict[str, Any]]:
        """From all pages of one of S3's listings."""
        while True:
            page = self.filesystem.call_s3(operation, **arguments)
            yield from page.get(field, [])
            if not page.get("IsTruncated"):
                return
            arguments |= {name.removeprefix("Next"): page[name] for name in page if name.startswith("Next")}

    def listings(self, names: Sequence[str]) -> list[dict[str, dict[str, Any]]]:
        return self._map(self.listing, names)

    def share(self, source: Folder, names: Mapping[str, str]) -> None:
        """Give files of `source` a second name here. A disk holds their content once, by a hard link."""

        def attempt(name: str) -> None:
            origin, target = f"{source.root}/{name}", f"{self.root}/{names[name]}"
            with suppress(FileNotFoundError):
                if self.is_local:
                    _link(Path(origin), Path(target))
                else:
                    self.filesystem.cp_file(origin, target)

        self._map(lambda name: self._patiently(lambda: attempt(name)), list(names))

    def set_aside(self, name: str) -> None:
        """Rename a damaged file, so that its result no longer counts as whole and nothing of it is lost."""
        with suppress(StudyError):  # the storage may be open for reading only
            self.share(self, {name: f"{name}.damaged"})
            self.remove([name])

    def remove_empty_folders(self, name: str) -> None:
        for folder, _, _ in os.walk(Path(self.root, name), topdown=False) if self.is_local else ():
            with suppress(OSError):
                Path(folder).rmdir()

    def remove(self, names: Sequence[str]) -> None:
        def attempt(name: str) -> None:
            with suppress(FileNotFoundError):
                self.filesystem.rm_file(f"{self.root}/{name}")

        self._map(lambda name: self._patiently(lambda: attempt(name)), names)

    @property
    def _for_large_files(self) -> AbstractFileSystem:
        return open_filesystem(self.url, for_large_files=True)[0]

    @property
    def _in_parts(self) -> dict[str, int]:
        return {"chunksize": CHUNK_BYTES} if self.is_s3 else {}

    @contextmanager
    def _drafted(self, name: str, durable: bool) -> Iterator[BinaryIO]:
        path = Path(self.root, name)
        draft = path.with_name(f".{uuid.uuid4().hex}.draft")
        with explained(self.url):
            path.parent.mkdir(parents=True, exist_ok=True)
            try:
                with draft.open("wb") as file:
                    yield file
                    if durable:
                        file.flush()
                        os.fsync(file.fileno())
                draft.replace(path)
            except BaseException:
                draft.unlink(missing_ok=True)
                raise

    def _map[T](self, action: Callable[[str], T], names: Sequence[str]) -> list[T]:
        if self.is_local or len(names) < 2:
            return list(map(action, names))
        with ThreadPoolExecutor(16) as pool:
            return list(pool.map(action, names))

    def _patiently[T](self, attempt: Callable[[], T]) -> T:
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


def modified(entry: Mapping[str, Any]) -> float:
    """The time of a listed file's last change, which each file system names in its own way."""
    when = entry.get("mtime") or entry.get("LastModified") or time.time()
    return when.timestamp() if isinstance(when, datetime) else float(when)


def _link(origin: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    try:
        target.hardlink_to(origin)
    except OSError:  # not every file system has hard links
        shutil.copyfile(origin, target)
