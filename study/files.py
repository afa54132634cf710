"""The user's cache folder, content digests, and local copies of remote inputs."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock
from platformdirs import user_cache_path

from study.errors import StudyError

REMEMBERED_BYTES = 64 << 20  # the digest of anything larger is kept on disk


def cache_folder() -> Path:
    return Path(os.environ.get("STUDY_CACHE") or user_cache_path("study")).resolve()


def digest(value: Any) -> str:
    """A short, stable hash of JSON-like data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def files_under(path: Path) -> list[Path]:
    """The file itself, or every file below a folder, links followed, less Python's caches."""
    if not path.is_dir():
        return [path]
    folders = (found for found in os.walk(path, followlinks=True) if not found[0].endswith("__pycache__"))
    return sorted(file for root, _, names in folders for name in names if (file := Path(root, name)).exists())


def stamp(path: Path) -> str:
    """Changes whenever the content of a file or folder may have, and costs no reading."""
    stats = ((str(file), file.stat()) for file in files_under(path))
    return digest([(name, stat.st_size, stat.st_ctime_ns, stat.st_ino) for name, stat in stats])


def content_digest(path: Path) -> str:
    """A hash of a file's bytes, or of a folder's names and bytes."""
    return _content_digest(path, stamp(path))


@cache
def _content_digest(path: Path, version: str) -> str:
    def read(file: Path) -> str:
        with file.open("rb") as stream:
            return hashlib.file_digest(stream, "sha256").hexdigest()[:20]

    def compute() -> str:
        return (
            digest({str(file.relative_to(path)): read(file) for file in files})
            if path.is_dir()
            else read(path)
        )

    files = files_under(path)
    if sum(file.stat().st_size for file in files) < REMEMBERED_BYTES:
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
    from study.store.filesystem import explained, open_filesystem

    with explained(location):
        filesystem, root = open_filesystem(location)
        versions = {name: filesystem.ukey(name) for name in filesystem.find(root)}
        if not versions:
            raise StudyError(f"{location}: no such file or folder")
        name = Path(root).name
        folder = cache_folder() / "remote" / digest([root, versions])
        return (
            build_once(folder, lambda draft: filesystem.get(root, str(draft / name), recursive=True)) / name
        )
