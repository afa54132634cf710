"""The user's files as one study sees them: as they were when it began."""

import os
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from study.errors import StudyError
from study.store.events import Accesses
from study.support.files import content_digest, digest, last_change
from study.trainables.snapshot import Snapshot, below, is_of_a_tool, take_snapshot
from study.trainables.sources import meaning

MISSING = ""
CHANGED = "changed while it was in use"  # stands for a digest, and equals none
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
        """A folder that the run wrote to is its output, though single files that it read there still count."""
        outputs = {str(place) for path in map(Path, accesses.written) for place in [path, *path.parents]}
        touched = {path for path in accesses.read if self._counts(Path(path))}
        folders = {path for path in touched if Path(path).is_dir()}
        wholes = {
            path for path in [*map(str, named), *filter(self._is_inside, folders)] if path not in outputs
        }
        files = {path for path in touched - folders if wholes.isdisjoint(map(str, Path(path).parents))}
        listed = {path for path in accesses.listed - outputs - wholes if self._counts(Path(path, "any"))}
        names = [
            *map(self.name_of, wholes | files),
            *(f"{self.name_of(path)}/" for path in filter(self._is_inside, listed)),
        ]
        return {name: CHANGED if self.has_changed(name) else self.digest(name) for name in sorted(names)}

    def note_state(self, path: Path) -> None:
        """For a file that may be younger than the study, as a download is."""
        self._last_changes[path] = last_change(path)

    def has_changed(self, name: str) -> bool:
        """Whether runs may have read something other than what the digest stands for."""
        started = time.monotonic()
        if name not in self._changed and started >= self._next_look.get(name, 0) and not name.endswith("/"):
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
        links = (place for place in [path, *path.parents] if str(place) in self.snapshot.links)
        return not any(link.is_dir() and is_of_a_tool(link) for link in links)

    def _compute(self, name: str) -> str:
        path = self.path_of(name)
        if name.endswith("/"):
            return digest(
                sorted(each for each in self._names_in(path) if not each.startswith((".", "__pycache__")))
            )
        if self.snapshot and self._is_frozen(path) and str(path) not in self.snapshot.folders:
            path = below(self.snapshot.store, path)
        try:
            return (
                meaning(path.read_bytes())
                if path.suffix == ".py" and path.is_file()
                else content_digest(path)
            )
        except OSError:
            return MISSING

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
