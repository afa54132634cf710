"""A study's folder, as someone who only reads it sees it."""

import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from study.errors import StudyError
from study.store.filesystem import Folder
from study.store.outline import Outline
from study.store.running import RunningReader
from study.store.runs import RunStore
from study.store.status import ALIVE, Status, read_latest_outline, read_status

if TYPE_CHECKING:
    from study.store.tables import Tables

POLL_SECONDS = 0.5
START_SECONDS = 3  # a study that was started in the same breath needs a moment to make its folder


class Observer:
    def __init__(self, study_dir: str | Path) -> None:
        self.folder = Folder(str(study_dir))
        self.running = RunningReader(self.folder)
        self._tabulated: tuple[Outline, Tables] | None = None

    @property
    def store(self) -> RunStore:
        return RunStore.beside(self.folder.url)

    @property
    def exists(self) -> bool:
        return not self.folder.listing("").keys().isdisjoint(["status.json", "outline.json", "study.parquet"])

    @property
    def is_alive(self) -> bool:
        status = self.status()
        return status is not None and status.state in ALIVE

    def require(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not self.exists:
            if time.monotonic() > deadline:
                raise StudyError(
                    f"no study has started in {self.folder.url} yet; give a study's folder, <storage>/<name>"
                )
            time.sleep(POLL_SECONDS)

    def status(self) -> Status | None:
        return read_status(self.folder)

    def outline(self) -> Outline | None:
        return read_latest_outline(self.folder)

    def tables(self) -> Tables | None:
        """Of the results so far, which the stored tables may lack. The same object until there are more."""
        from study.analysis.tabulate import Tabulator
        from study.store.tables import load

        outline = self.outline()
        if outline is None:
            return load(self.folder.url) if "study.parquet" in self.folder.listing("") else None
        if not self._tabulated or self._tabulated[0] != outline:
            try:
                tables = replace(Tabulator(outline, self.store).tables(), folder=self.folder.url)
            except StudyError:
                if self.is_alive:
                    raise
                tables = load(self.folder.url)  # a folder that came from a cluster, without its store
            self._tabulated = outline, tables
        return self._tabulated[1]
