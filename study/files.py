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


def cache_folder() -> Path:
    return Path(os.environ.get("STUDY_CACHE") or user_cache_path("study")).resolve()


def digest(value: Any) -> str:
    """A short, stable hash of JSON-like data."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:20]


def files_under(path: Path) -> list[Path]:
    """The file itself, or every file below a folder, links followed."""
    if not path.is_dir():
        return [path]
    return sorted(Path(root, name) for root, _, names in os.walk(path, followlinks=True) for name in names)


def content_digest(path: Path) -> str:
    """A hash of a file's bytes, or of a folder's names and bytes."""
    if path.is_dir():
        return digest({str(file.relative_to(path)): content_digest(file) for file in files_under(path)})
    stat = path.stat()
    return _file_digest(path, stat.st_size, stat.st_ctime_ns)


@cache
def _file_digest(path: Path, size: int, changed: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:20]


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
        folder = cache_folder() / "remote" / digest(versions)
        return build_once(folder, lambda draft: filesystem.get(root, str(draft / name), recursive=True)) / name
