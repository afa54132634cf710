"""The user's cache folder, content digests, and local copies of remote inputs."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from operator import call
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from study.errors import StudyError

REMEMBERED_BYTES = 64 << 20  # the digest of anything larger is kept on disk
READABLE_BYTES = 2 << 30
OPENING_BYTES = 16 << 10  # opening a file takes as long as reading this much

_lookers: list[Callable[..., Any]] = [call]


def cache_folder() -> Path:
    return Path(os.environ.get("STUDY_CACHE") or user_cache_path("study")).resolve()


def digest(value: Any) -> str:
    """A short, stable hash of JSON-like data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


@contextmanager
def files_pinned() -> Iterator[None]:
    """Meanwhile a `pinned` look is taken once: it may be slow, and no later change or outage should count."""
    _lookers.append(cache(call))
    try:
        yield
    finally:
        _lookers.pop()


def pinned[Place: (str, Path), Found](look: Callable[[Place], Found]) -> Callable[[Place], Found]:
    return lambda place: _lookers[-1](look, place)


def _entries(entry: Path | os.DirEntry[str]) -> Iterator[Path | os.DirEntry[str]]:
    # No Path per file: TriviaQA's evidence has half a million of them.
    if not entry.is_dir():
        yield entry
        return
    try:
        children = list(os.scandir(entry))
    except PermissionError:  # as for a volume's lost+found, which no run can read either
        return
    for child in children:
        if child.name != "__pycache__" and (not child.is_symlink() or Path(child).exists()):
            yield from _entries(child)


def files_under(path: Path) -> list[Path]:
    """The file itself, or every file below a folder, links followed, less Python's caches."""
    return sorted(map(Path, _entries(path)))


def _versions(path: Path) -> list[tuple[int, int, int, str]]:
    stats = ((entry.stat(), os.fspath(entry)) for entry in _entries(path))
    return sorted((stat.st_size, stat.st_ctime_ns, stat.st_ino, name) for stat, name in stats)


def stamp(path: Path) -> str:
    """Changes whenever the content of a file or folder may have, and costs no reading."""
    return digest(_versions(path))


def last_change(path: Path) -> float:
    """When a file, or any below a folder, was last written."""
    return max((changed for _, changed, *_ in _versions(path)), default=0) / 1e9


def content_digest(path: Path) -> str:
    """A hash of a file's bytes, or of a folder's names and bytes."""
    versions = _versions(path)
    return _content_digest(path, digest(versions), sum(size + OPENING_BYTES for size, *_ in versions))


def rough_digest(path: Path) -> str:
    """As `content_digest`, but a folder too large to read goes by its files' names, sizes and times."""
    stats = {os.path.relpath(entry, path): entry.stat() for entry in _entries(path)}
    if not path.is_dir() or sum(stat.st_size + OPENING_BYTES for stat in stats.values()) < READABLE_BYTES:
        return content_digest(path)
    return digest({name: (stat.st_size, stat.st_mtime_ns) for name, stat in stats.items()})


@cache
def _content_digest(path: Path, version: str, cost: int) -> str:
    def read(file: Path) -> str:
        if file != path and not (file.is_file() and os.access(file, os.R_OK)):
            return "unreadable"  # a socket, or a colleague's file: no run can have read it either
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:20]

    def compute() -> str:
        if not path.is_dir():
            return read(path)
        return digest({str(file.relative_to(path)): read(file) for file in files_under(path)})

    if cost < REMEMBERED_BYTES:
        return compute()
    memo = build_once(
        cache_folder() / "digests" / version, lambda draft: (draft / "is").write_text(compute())
    )
    return (memo / "is").read_text()


def build_once(folder: Path, build: Callable[[Path], object]) -> Path:
    """Fill `folder` by `build` unless it exists. It appears whole or not at all, and one process builds."""
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not folder.exists():
                draft = Path(tempfile.mkdtemp(prefix=f"{folder.name}.", dir=folder.parent))
                try:
                    build(draft)
                    draft.rename(folder)
                finally:
                    shutil.rmtree(draft, ignore_errors=True)
    return folder


def local_copy(location: str) -> Path:
    """A path as it is; a file or folder at a URL such as s3://, copied once per version into the cache."""
    if "://" not in location:
        return Path(location)
    if copy := remote_copy(location):
        return copy
    raise StudyError(f"{location}: no such file or folder")


@pinned
def remote_copy(url: str) -> Path | None:
    from study.support.filesystem import explained, open_filesystem

    with explained(url):
        filesystem, root = open_filesystem(url)
        listed = filesystem.find(root, detail=True)
        versions = {name: details.get("ETag") or filesystem.ukey(name) for name, details in listed.items()}
        if not versions:
            return None
        name = Path(root).name
        folder = cache_folder() / "remote" / digest([root, versions])
        return (
            build_once(folder, lambda draft: filesystem.get(root, str(draft / name), recursive=True)) / name
        )
