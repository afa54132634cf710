"""Where a public file comes from: the STUDY_DATA folder, else a checked download."""

import hashlib
import os
import tarfile
import zipfile
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from study.errors import StudyError
from study.qa.data.download import download
from study.support.files import build_once, cache_folder, content_digest, digest, remote_copy

ARCHIVES = (".zip", ".tar.gz", ".tar.bz2")
AMBIGUOUS = ("train", "dev", "test", "Posts", "TriviaQA-web")


@dataclass(frozen=True)
class Source:
    title: str
    url: str  # the official file or archive, or the page that offers it
    sha256: str | None = None  # without one, nothing is downloaded and the user is asked for the file
    files: str = ""  # all that the data set needs, for the message when a part is missing


def fetch(names: str | Sequence[str], source: Source) -> Path:
    """A local path for the first of `names` that there is, each being a path below STUDY_DATA.

    A file may be gzipped (open it with `text.open_bytes`), lie directly in STUDY_DATA, or be inside the
    official archive. Only without STUDY_DATA is anything downloaded.
    """
    names = [names] if isinstance(names, str) else names
    if found := find(names, source):
        return found
    if folder := os.environ.get("STUDY_DATA"):
        raise _missing(names, source, f"STUDY_DATA is {folder}, which has no {names[0]}")
    reason = "STUDY_DATA is not set, and no checksum is known to check a download with"
    raise _missing(names, source, reason)


def find(names: Sequence[str], source: Source) -> Path | None:
    """Like `fetch`, for a part that a data set can do without."""
    official = PurePosixPath(source.url).name
    if folder := os.environ.get("STUDY_DATA"):
        found = _first_in(folder, names)
        if found or not official.endswith(ARCHIVES):
            return found
        found = _first_in(folder, [str(parent / official) for parent in PurePosixPath(names[0]).parents])
    else:
        found = _download(names, source) if source.sha256 else None
    return _member(found, names) if found and official.endswith(ARCHIVES) else found


def _first_in(folder: str, names: Sequence[str]) -> Path | None:
    places = [
        f"{folder.rstrip('/')}/{place}{suffix}"
        for name in names
        for place in (name, *_loose(name))
        for suffix in ("", ".gz")
    ]
    if "://" not in folder:
        paths = (Path(place).expanduser().absolute() for place in places)
        return next((path for path in paths if path.exists()), None)
    return next(filter(None, map(remote_copy, places)), None)


def _loose(name: str) -> list[str]:
    """The bare file name, where it cannot be that of another data set or split."""
    file = PurePosixPath(name)
    return [file.name] if file.suffix and file.stem not in AMBIGUOUS else []


def _download(names: Sequence[str], source: Source) -> Path:
    name = PurePosixPath(source.url).name
    folder = cache_folder() / "downloads" / str(source.sha256)[:20]

    def retrieve(draft: Path) -> None:
        part = folder.with_suffix(".part")  # it outlives a failure, unlike the draft
        try:
            download(source.url, part)
        except OSError as error:
            reason = f"STUDY_DATA is not set, and the download failed ({type(error).__name__})"
            if size := part.stat().st_size:
                reason += f" after {size / 1e6:,.1f} MB; run the study again to go on from there"
            raise _missing(names, source, reason) from None
        with part.open("rb") as file:
            is_official = hashlib.file_digest(file, "sha256").hexdigest() == source.sha256
        if not is_official:
            part.unlink()
            raise _missing(names, source, "the download does not have the official checksum")
        part.rename(draft / name)

    return build_once(folder, retrieve) / name


def _member(archive: Path, names: Sequence[str]) -> Path | None:
    """The file or folder with one of these names, at any depth of an archive, unpacked once."""
    wanted = [PurePosixPath(name).name + suffix for name in names for suffix in ("", ".gz")]

    def is_wanted(member: str) -> bool:
        return not set(PurePosixPath(member).parts).isdisjoint(wanted)

    def unpack(draft: Path) -> None:
        try:
            if archive.suffix == ".zip":
                with zipfile.ZipFile(archive) as zipped:
                    zipped.extractall(draft, [name for name in zipped.namelist() if is_wanted(name)])
            else:
                with tarfile.open(archive) as tar:
                    # Links are left out: data needs none, and they are how an archive gets past the filter.
                    files = (member for member in tar if member.isfile() and is_wanted(member.name))
                    tar.extractall(draft, files, filter="data")
        except (OSError, EOFError, zlib.error, zipfile.BadZipFile, tarfile.TarError) as error:
            raise StudyError(f"{archive}: cannot unpack it ({error})") from None

    folder = build_once(cache_folder() / "unpacked" / digest([content_digest(archive), wanted]), unpack)
    return next((path for name in wanted for path in folder.rglob(name)), None)


def _missing(names: Sequence[str], source: Source, reason: str) -> StudyError:
    return StudyError(
        f"{source.title} is missing: {reason}. Get it from {source.url} and put {source.files or names[0]} "
        "(gzipped or not) in the folder that STUDY_DATA names. "
        "`data: demo` with `encoder: random` needs no files."
    )
