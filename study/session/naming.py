"""Where a study's tables and report go. Two specs with one name must not share a folder for them."""

import json
import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

from study.engine.ray_private import uploaded_folder
from study.planner.spec_writer import file_name
from study.spec.reader import COMMAND_LINE, Document
from study.store.filesystem import Folder
from study.support.files import digest

MARKER = ".spec.json"


def with_lasting_outputs(document: Document) -> Document:
    """What would be written into a Ray job's temporary folder goes to the same place in the home folder."""
    moved = {}
    for key in ("storage", "reports"):
        place = getattr(document.spec, key)
        path = Path(place).expanduser().absolute()
        if "://" not in place and (temporary := uploaded_folder(path)):
            moved[key] = os.path.normpath(Path.home() / path.relative_to(temporary))
    return replace(document, spec=document.spec.model_copy(update=moved))


class Owner:
    """A spec file. A folder's marker says which one it belongs to."""

    def __init__(self, spec: Path) -> None:
        self.spec, self.content = spec.resolve(), digest(spec.read_bytes().hex())

    def free_name(self, document: Document, taken: Collection[str]) -> str:
        """The first name under which neither tables nor report belong to another spec. A typed one is kept."""
        name, places = document.spec.name, [Folder(document.spec.storage), Folder(document.spec.reports)]
        if document.source("name").origin == COMMAND_LINE:
            return name
        return next(
            each
            for each in self._names(name)
            if each not in taken and all(self._may_use(place / each) for place in places)
        )

    def mark(self, folder: Folder) -> None:
        if not self._lies_in(folder):
            folder.write(
                MARKER, json.dumps({"spec": self._path_from(folder), "content": self.content}).encode()
            )

    def _names(self, name: str) -> Iterator[str]:
        yield name
        yield (longer := f"{name[:50]}-{file_name(self.spec.parent.name)}")
        yield from (f"{longer}-{number}" for number in count(2))

    def _may_use(self, folder: Folder) -> bool:
        """A spec stays the owner when it is edited, or when it is moved, but not when both happen at once."""
        with suppress(ValueError, KeyError):
            marker = json.loads(folder.read(MARKER) or "")
            has_moved = marker["content"] == self.content and not (
                folder.is_local and Path(os.path.normpath(Path(folder.root, marker["spec"]))).exists()
            )
            return marker["spec"] == self._path_from(folder) or has_moved or self._lies_in(folder)
        return True

    def _lies_in(self, folder: Folder) -> bool:
        """As the resolved spec.yaml does. Its report may be elsewhere."""
        return self.spec.parent.name == Path(folder.root).name and (self.spec.parent / MARKER).exists()

    def _path_from(self, folder: Folder) -> str:
        """Relative on a disk, so that a project can move as a whole; a digest elsewhere, to name no machine."""
        if temporary := uploaded_folder(self.spec):  # which has another name after every edit
            return digest(str(self.spec.relative_to(temporary)))
        return os.path.relpath(self.spec, folder.root) if folder.is_local else digest(str(self.spec))
