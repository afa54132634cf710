"""The project as it stood when a study began, from which each run gets a working folder of its own.

Small files are copied. Large files, crowded folders and the project's neighbours are linked.
"""

import os
import shutil
from collections.abc import Collection, Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from study.trainables.sources import PACKAGE

COPIED_BYTES = 100 << 20  # in all, the smallest files first
COPIED_ENTRIES = 2000  # a folder that would go past this is linked as a whole
NEIGHBOUR_LEVELS = 3  # how many `..` a relative path may start with
FOLDERS_OF_TOOLS = ("node_modules", "__pycache__", "wandb", "mlruns")
MARKS_OF_TOOLS = ("pyvenv.cfg", "conda-meta", "study.parquet", ".spec.json")


@dataclass
class Snapshot:
    """Paths are the driver's, absolute, and in an order in which they can be made."""

    store: Path  # holds each copied file below its absolute path
    folders: dict[str, None] = field(default_factory=dict)
    files: dict[str, None] = field(default_factory=dict)
    links: dict[str, None] = field(default_factory=dict)
    aliases: dict[str, str] = field(default_factory=dict)  # the user's own links, by their real path


def take_snapshot(
    store: Path, trees: Sequence[Path], needed: Collection[Path], sources: Mapping[str, bytes]
) -> Snapshot:
    """`needed` paths get an entry of their own, wherever they are. `sources` are stored as given."""
    snapshot = Snapshot(store)
    required = {
        *trees,
        *(parent for path in [*trees, *needed, *map(Path, sources)] for parent in path.parents),
    }
    snapshot.folders = dict.fromkeys(map(str, sorted(required)))
    sizes: dict[str, int] = {}
    inside = [folder for folder in sorted(required) if any(map(folder.is_relative_to, trees))]
    subfolders = [each for folder in inside for each in _add_entries(snapshot, str(folder), sizes, sources)]
    # Whole or not at all: a program that enters no links would find only a part of a half-linked folder.
    for count, folder in sorted((_count_entries(folder, COPIED_ENTRIES), folder) for folder in subfolders):
        if len(snapshot.folders) + len(sizes) + count > COPIED_ENTRIES:
            snapshot.links[folder] = None
            continue
        pending = [folder]
        while pending:
            snapshot.folders[pending[-1]] = None
            pending += _add_entries(snapshot, pending.pop(), sizes, sources)
    _copy_smallest(snapshot, sizes)
    for name, source in sources.items():
        _place(snapshot, name).write_bytes(source)
        with suppress(OSError):
            shutil.copymode(name, below(store, name))
        snapshot.files[name] = None
    above = {parent for tree in trees for parent in tree.parents[:NEIGHBOUR_LEVELS]} - {*inside, Path("/")}
    neighbours = [entry.path for parent in sorted(above) for entry in _entries(str(parent))[:COPIED_ENTRIES]]
    for path in [*neighbours, *map(str, needed)]:
        if path not in snapshot.folders and path not in snapshot.files:
            snapshot.links[path] = None
    return snapshot


def is_of_a_tool(folder: Path) -> bool:
    """Such as .git, an environment or a study's own results: a run may look there, but depends on none of it."""
    return (
        folder.name.startswith(".")
        or folder.name in FOLDERS_OF_TOOLS
        or any((folder / mark).exists() for mark in MARKS_OF_TOOLS)
    )


def below(root: Path, path: Path | str) -> Path:
    return Path(f"{root}{path}")


def _add_entries(
    snapshot: Snapshot, folder: str, sizes: dict[str, int], sources: Container[str]
) -> list[str]:
    """Returns the subfolders that are left to decide on."""
    subfolders = []
    for entry in _entries(folder):
        if entry.path in snapshot.folders or entry.path in sources or is_ours(entry):
            continue
        if entry.is_symlink() and not entry.name.startswith("."):
            snapshot.aliases[os.path.realpath(entry)] = entry.path
        if entry.is_file() and len(sizes) < COPIED_ENTRIES:
            sizes[entry.path] = entry.stat().st_size
        elif _is_plain_folder(entry):
            subfolders.append(entry.path)
        else:
            snapshot.links[entry.path] = None
    return subfolders


def _count_entries(folder: str, most: int) -> int:
    """It stops counting once it is past `most`."""
    count, pending = 0, [folder]
    while pending and count <= most:
        entries = _entries(pending.pop())
        count += len(entries)
        pending += (entry.path for entry in entries[:most] if _is_plain_folder(entry))
    return count


def _is_plain_folder(entry: os.DirEntry[str]) -> bool:
    return entry.is_dir() and not is_of_a_tool(Path(entry.path))


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted(
                (entry for entry in entries if entry.name != "__pycache__"), key=lambda entry: entry.name
            )
    except OSError:
        return []


def is_ours(entry: os.DirEntry[str] | Path) -> bool:
    """In a checkout of this package, its code must not hide a user's `models` or be imported twice."""
    return entry.name in ("study", "models") and Path(entry).resolve() in (
        PACKAGE.resolve(),
        (PACKAGE / "zoo").resolve(),
    )


def _copy_smallest(snapshot: Snapshot, sizes: Mapping[str, int]) -> None:
    total = 0
    for name in sorted(sizes, key=sizes.__getitem__):
        total += sizes[name]
        if total <= COPIED_BYTES and os.access(name, os.R_OK):
            with suppress(FileNotFoundError):  # an editor's file, gone by now
                shutil.copy2(name, _place(snapshot, name))
                snapshot.files[name] = None
        else:
            snapshot.links[name] = None


def _place(snapshot: Snapshot, name: str) -> Path:
    copy = below(snapshot.store, name)
    copy.parent.mkdir(parents=True, exist_ok=True)
    return copy
