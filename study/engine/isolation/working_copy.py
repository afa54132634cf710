"""A worker's private copy of the project. Between runs, only what a run has changed is made again.

Every file and link starts with an access time of zero, so a later one shows that it was read, by whatever program.
"""

import os
import shutil
import stat
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from study.engine.isolation.watcher.sitecustomize import link
from study.engine.workspace import Workspace
from study.support.files import digest

Signature = tuple[int, int, int, int]


@dataclass
class Traces:
    """What a run has left in a working copy."""

    read: set[str] = field(default_factory=set)  # files of the project, and links that were followed
    written: set[str] = field(default_factory=set)  # files that it made or changed
    added: set[str] = field(default_factory=set)  # folders, links and the like
    intact: set[str] = field(default_factory=set)


class WorkingCopy:
    """Entries go by the driver's absolute paths."""

    def __init__(self, workspace: Workspace, root: Path) -> None:
        assert workspace.snapshot
        self.workspace, self.snapshot, self.root = workspace, workspace.snapshot, str(root)
        self._made: dict[str, Signature] = {}
        self._links = {name: workspace.here(Path(name)) for name in self.snapshot.links}
        self._large_files = {
            name: target
            for name, target in self._links.items()
            if any(map(Path(name).is_relative_to, workspace.trees)) and target.is_file()
        }
        self._store = workspace.here(self.snapshot.store)
        self._overwritten = workspace.scratch / "overwritten"  # folders that runs on this node write to
        self._copied_folders: set[str] = set()
        self._complete(set())

    def linked_files(self) -> dict[str, Path]:
        """The project's files that a run would reach in place. Those that runs are known to write are copied first."""
        marks = self._overwritten.iterdir() if self._overwritten.exists() else ()
        self._copied_folders.update(mark.read_text() for mark in marks)
        linked = {}
        for name, target in self._large_files.items():
            if os.path.dirname(name) not in self._copied_folders:
                linked[name] = target
            elif os.path.islink(self.root + name):
                os.unlink(self.root + name)
                self._copy(str(target), name)
        return linked

    def note_overwritten(self, name: str) -> None:
        """From now on, each worker of this node copies that file, and those beside it."""
        self._overwritten.mkdir(exist_ok=True)
        (self._overwritten / digest(os.path.dirname(name))).write_text(os.path.dirname(name))

    def traces(self) -> Traces:
        """One look at every entry. Python's caches stay from run to run, as their sources do."""
        traces, pending = Traces(), [""]
        while pending:
            folder = pending.pop()
            with (
                suppress(FileNotFoundError),
                os.scandir(self.root + folder) as entries,
            ):  # the run may be at work
                for entry in entries:
                    name = f"{folder}/{entry.name}"
                    if not entry.is_dir(follow_symlinks=False):
                        self._note_file(name, entry.stat(follow_symlinks=False), traces)
                    elif entry.name != "__pycache__":
                        pending.append(name)
                        (traces.intact if name in self.snapshot.folders else traces.added).add(name)
        return traces

    def move_to(self, folder: Path, names: set[str]) -> None:
        """Laid out as seen from the working folder; what lies outside it goes by its whole path."""
        for name in names:
            path = Path(name)
            start = self.workspace.folder if path.is_relative_to(self.workspace.folder) else Path("/")
            with suppress(OSError):  # the run has put something of the same name there itself
                if not (target := folder / path.relative_to(start)).exists():
                    target.parent.mkdir(parents=True, exist_ok=True)
                    Path(self.root + name).rename(target)

    def restore(self, traces: Traces) -> None:
        for name in sorted(traces.added | traces.written, reverse=True):
            path = self.root + name
            if os.path.isdir(path) and not os.path.islink(path):
                shutil.rmtree(path)
            elif os.path.lexists(path):
                os.unlink(path)
        for name in traces.read & traces.intact:
            os.utime(self.root + name, ns=(0, self._made[name][2]), follow_symlinks=False)
        self._complete(traces.intact)

    def _note_file(self, name: str, found: os.stat_result, traces: Traces) -> None:
        is_intact = self._made.get(name) == _signature(found)
        is_watchers_link = stat.S_ISLNK(found.st_mode) and not found.st_mtime_ns
        if found.st_atime_ns and (is_intact or is_watchers_link):
            traces.read.add(name)
        if is_intact:
            traces.intact.add(name)
        else:
            (traces.written if stat.S_ISREG(found.st_mode) else traces.added).add(name)

    def _complete(self, present: set[str]) -> None:
        for name in self.snapshot.folders:
            if name not in present:
                os.makedirs(self.root + name, exist_ok=True)
        for name in self.snapshot.files.keys() - present:
            self._copy(f"{self._store}{name}", name)
        for name in self._links.keys() - present:
            if os.path.exists(self._links[name]):
                link(str(self._links[name]), self.root + name)
                self._made[name] = _signature(os.lstat(self.root + name))

    def _copy(self, source: str, name: str) -> None:
        copy = shutil.copy2(source, self.root + name)
        os.utime(copy, ns=(0, os.stat(copy).st_mtime_ns))
        self._made[name] = _signature(os.stat(copy))


def _signature(found: os.stat_result) -> Signature:
    return found.st_ino, found.st_size, found.st_mtime_ns, found.st_mode
