"""The user's files as one study sees them: as they were when it began."""

import glob
import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from study.errors import StudyError
from study.store.events import Accesses
from study.support.files import digest, last_change, rough_digest
from study.trainables.snapshot import Snapshot, below, is_of_a_tool, take_snapshot
from study.trainables.sources import meaning

MISSING = ""
CHANGED = "changed while it was in use"  # stands for a digest, and equals none
PATTERN = "the list of files like "
MOST_FILES = 200  # that a record names one by one, where a folder can stand for them
LOOKS_APART = 20  # times what the last look took: a folder may hold a million files


class Project:
    """Files go by their path from `folder`. A final slash stands for the names in a folder."""

    def __init__(self, folder: Path, outputs: Sequence[Path]) -> None:
        self.folder = folder
        self.snapshot: Snapshot | None = None
        self.trees: list[Path] = []
        self._outputs = outputs  # the study's storage and reports
        self._began = time.time()
        self._digests: dict[str, str] = {}
        self._next_look: dict[str, float] = {}
        self._last_changes: dict[Path, float] = {}
        self._written: set[str] = set()  # by any run so far, with the folders above
        self._changed: set[str] = set()

    def name_of(self, path: Path | str) -> str:
        return os.path.relpath(path, self.folder)

    def path_of(self, name: str) -> Path:
        return Path(os.path.normpath(self.folder / name))

    def named_by(self, word: str) -> Path | None:
        """The file or folder that a parameter names, unless it holds the project or the study's own output."""
        with suppress(OSError, ValueError, RuntimeError):  # most words are no path
            path = self.path_of(str(Path(word).expanduser()))
            holds_ours = any(ours.is_relative_to(path) for ours in [self.folder, *self._outputs])
            if (
                (path.is_file() or path.is_dir())
                and not holds_ours
                and path.parts[1] not in ("proc", "sys", "dev")
            ):
                return path
        return None

    def freeze(
        self, store: Path, trees: Sequence[Path], needed: Collection[Path], sources: Mapping[str, bytes]
    ) -> None:
        """From now on, an edit to a copied file changes nothing for this study."""
        self.trees, self.snapshot = list(trees), take_snapshot(store, trees, needed, sources)
        for name, before in self._digests.items():
            if str(self.path_of(name)) in self.snapshot.files and self._compute(name) != before:
                raise StudyError(f"{name} changed while the study was starting; run it again")

    def digest(self, name: str) -> str:
        if name not in self._digests:
            self._digests[name] = self._compute(name)
        return self._digests[name]

    def content(self, name: str) -> bytes:
        """Of a copied file; nothing for any other."""
        path = self.path_of(name)
        return (
            below(self.snapshot.store, path).read_bytes()
            if self.snapshot and str(path) in self.snapshot.files
            else b""
        )

    def dependencies(self, accesses: Accesses, named: Collection[Path]) -> dict[str, str]:
        """A folder that runs write to is their output, though single files that they read there still count."""
        self._written.update(
            str(place) for path in map(Path, accesses.written) for place in [path, *path.parents]
        )
        touched = {path for path in accesses.read if self._counts(Path(path))}
        folders = {path for path in touched if Path(path).is_dir()}
        wholes = set(map(str, named)) - self._written
        for link in filter(self._is_inside, folders):
            wholes.update(self._read_through(link, touched - folders))
        files = {path for path in touched - folders if not _lies_in(path, wholes)}
        if len(files) > MOST_FILES:
            files = set(map(self._outermost_unwritten_folder, files))
        listed = [
            path for path in accesses.listed if self._counts(Path(path, "any")) and not _lies_in(path, wholes)
        ]
        names = [
            *map(self.name_of, wholes | files),
            *(f"{self.name_of(path)}/" for path in listed if self._is_inside(path)),
            *(
                PATTERN + self.name_of(pattern)
                for pattern in accesses.globbed
                if not _lies_in(pattern, wholes)
            ),
        ]
        return {name: CHANGED if self.has_changed(name) else self.digest(name) for name in sorted(names)}

    def _read_through(self, link: str, files: Collection[str]) -> set[str]:
        """The folders that stand for what was read behind a link. Native code may have read any file there.

        A link of the user's own often leads to all of a lab's data, so there it is the folders that Python read in.
        """
        seen = {str(Path(file).parent) for file in files if _lies_in(file, {link})}
        return seen if seen and Path(link).is_symlink() else {link}

    def _outermost_unwritten_folder(self, file: str) -> str:
        """Behind a link; a copied file stands for itself."""
        assert self.snapshot
        behind = (
            place for place in map(str, reversed(Path(file).parents)) if not self._is_frozen(Path(place))
        )
        return next(
            (place for place in behind if self._is_inside(place) and place not in self._written), file
        )

    def note_state(self, path: Path) -> None:
        """For a file that may be younger than the study, as a download is."""
        self._last_changes[path] = last_change(path)

    def has_changed(self, name: str) -> bool:
        """Whether runs may have read something other than what the digest stands for."""
        started = time.monotonic()
        if name not in self._changed and started >= self._next_look.get(name, 0) and not _is_list(name):
            for path in self.linked(self.path_of(name)):
                with suppress(OSError):
                    if last_change(path) > self._last_changes.get(self.path_of(name), self._began):
                        self._changed.add(name)
            took = time.monotonic() - started
            self._next_look[name] = started + LOOKS_APART * took if took > 0.05 else 0
        return name in self._changed

    def linked(self, path: Path) -> Iterator[Path]:
        """The parts of a file or folder that runs read in place, and not from a copy."""
        if self.snapshot is None or str(path) in self.snapshot.links:
            yield path
        elif str(path) in self.snapshot.folders:
            yield from (link for link in map(Path, self.snapshot.links) if link.is_relative_to(path))
        elif not self._is_frozen(path):
            yield path

    def _is_frozen(self, path: Path) -> bool:
        """Whether the snapshot holds it, or shows that it was missing."""
        assert self.snapshot
        if str(path) in self.snapshot.files:
            return True
        return self._is_inside(str(path)) and self.snapshot.links.keys().isdisjoint(
            map(str, [path, *path.parents])
        )

    def _is_inside(self, path: str) -> bool:
        return any(map(Path(path).is_relative_to, self.trees))

    def _counts(self, path: Path) -> bool:
        assert self.snapshot
        for output in filter(path.is_relative_to, self._outputs):
            entry = output.joinpath(*path.relative_to(output).parts[:1])
            if entry.name == "index.html" or any(
                (entry / mark).exists() for mark in ("spec.yaml", "report.json")
            ):
                return False  # a study's own folder or report
        links = (place for place in [path, *path.parents] if str(place) in self.snapshot.links)
        return not any(link.is_dir() and is_of_a_tool(link) for link in links)

    def _compute(self, name: str) -> str:
        path = self.path_of(name)
        if name.startswith(PATTERN):
            return digest(self._matches(name.removeprefix(PATTERN)))
        if name.endswith("/"):
            return digest(
                sorted(each for each in self._names_in(path) if not each.startswith((".", "__pycache__")))
            )
        if self.snapshot and self._is_frozen(path) and str(path) not in self.snapshot.folders:
            path = below(self.snapshot.store, path)
        try:
            return (
                meaning(path.read_bytes()) if path.suffix == ".py" and path.is_file() else rough_digest(path)
            )
        except OSError:
            return MISSING

    def _matches(self, pattern: str) -> list[str]:
        found = map(self.path_of, glob.iglob(pattern, root_dir=self.folder, recursive=True))  # noqa: PTH207
        ours = set(map(str, self._outputs))
        return sorted(
            self.name_of(path) for path in found if not _lies_in(str(path), ours) and not self._is_new(path)
        )

    def _is_new(self, path: Path) -> bool:
        """Whether it has appeared since the snapshot was taken."""
        return (
            bool(self.snapshot)
            and self._is_frozen(path)
            and path.name not in self._children.get(path.parent, ())
        )

    def _names_in(self, folder: Path) -> list[str]:
        if self.snapshot and self._is_frozen(folder):
            names = self._children.get(folder, [])
        else:
            names = [child.name for child in folder.iterdir()] if folder.is_dir() else []
        return [name for name in names if folder / name not in self._outputs and folder not in self._outputs]

    @cached_property
    def _children(self) -> dict[Path, list[str]]:
        assert self.snapshot
        children: dict[Path, list[str]] = {}
        for path in map(Path, [*self.snapshot.folders, *self.snapshot.files, *self.snapshot.links]):
            children.setdefault(path.parent, []).append(path.name)
        return children


def _lies_in(path: str, folders: Set[str]) -> bool:
    return path in folders or not folders.isdisjoint(map(str, Path(path).parents))


def _is_list(name: str) -> bool:
    return name.endswith("/") or name.startswith(PATTERN)
