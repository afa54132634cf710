"""Which of a laptop's files a study needs. They keep their places to one another, so relative paths hold."""

import os
import re
import shlex
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from study.errors import StudyError
from study.spec.dotted import texts_in
from study.spec.reader import COMMAND_LINE, Document
from study.trainables.snapshot import is_of_a_tool, is_ours

KEYS_WITH_PATHS = {
    *("trainable", "command", "preload", "inputs", "scoring"),
    *("variants", "sweep", "components", "across", "search"),
}
KEY_FILES = {".pem", ".key", ".p12", ".pfx"}
ENTRY = re.compile(r"(.+\.py|[\w.]+):[A-Za-z_]\w*")


def is_relative(place: str) -> bool:
    """Any other path means the same on the cluster, as a shared disk's does."""
    return not ("://" in place or place.startswith(("/", "~")))


def needed_by(document: Document) -> set[Path]:
    """The spec's files, whatever they name by a relative path, and the folders of its code."""
    specs = {_normal(Path(layer.origin)) for layer in document.layers if layer.origin != COMMAND_LINE}
    words, workdir = list(_words(document)), _workdir(document)
    named = {
        _normal(start / name)
        for word, folder in words
        for name in _names_in(word)
        for start in (folder, workdir or Path.cwd())
    }
    named = {path for path in named if os.path.exists(path) and not Path.cwd().is_relative_to(path)}  # noqa: PTH110
    code = {path.parent for path in named if path.suffix == ".py"}
    has_code = document.spec.is_own_code or any(ENTRY.fullmatch(word) for word, _ in words)
    if has_code and workdir:
        code.add(workdir)
    for folder in filter(Path.home().is_relative_to, code):
        raise StudyError(
            f"{document.source('').origin}: all of {folder} would be sent, as the study's code may read it; "
            "keep the code in a folder of its own, and submit from there"
        )
    return specs | named | code


def files_in(path: Path, outputs: Collection[Path] = (), above: Collection[Path] = ()) -> Iterator[Path]:
    """Links are followed. Environments, results, keys and whatever is hidden stay behind, unless `path` is one."""
    if path.is_file() and os.access(path, os.R_OK):
        yield path
    elif path.is_dir() and os.access(path, os.R_OK) and path.resolve() not in above:
        inside = [*above, path.resolve()]
        for entry in path.iterdir():
            is_private = entry.name.startswith(".") or entry.suffix.lower() in KEY_FILES
            is_made = entry.is_dir() and (entry in outputs or is_of_a_tool(entry) or is_ours(entry))
            if not (is_private or is_made):
                yield from files_in(entry, outputs, inside)


def _workdir(document: Document) -> Path | None:
    """None where it is a folder of the cluster's."""
    if workdir := document.spec.workdir:
        return _normal(document.source("workdir").folder / workdir) if is_relative(workdir) else None
    return _normal(document.source("command").folder) if document.spec.command else Path.cwd()


def _words(document: Document) -> Iterator[tuple[str, Path]]:
    """Each text that may be a path, with the folder of the file that holds it."""
    for layer in document.layers:
        yield from ((text, layer.folder) for _, text in texts_in(layer.values))
    keys = document.spec.model_dump(include=KEYS_WITH_PATHS)
    if isinstance(keys["command"], str):
        with suppress(ValueError):  # `study run` will explain it
            keys["command"] = shlex.split(keys["command"])
    yield from ((text, document.source(key).folder) for key, text in texts_in(keys))


def _names_in(word: str) -> Iterator[str]:
    """As in `--data=train.csv`, `job.py:fit` and `data/{fold}.csv`."""
    for name in (word, word.partition("=")[2], word.rpartition(":")[0]):
        if pattern := re.search(r"[{*]", name):
            name = name[: pattern.start()].rpartition("/")[0]
        if name and is_relative(name):
            yield name


def _normal(path: Path) -> Path:
    return Path(os.path.normpath(path.absolute()))
