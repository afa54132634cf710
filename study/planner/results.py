"""All that the planner knows of what has been trained."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from study.store.records import JournalEntry, Record
from study.trainables.runs import Run

if TYPE_CHECKING:
    import numpy as np


class Results(Protocol):
    """In a study this is the run store. A simulation gives the planner a table in memory instead."""

    def find(self, runs: Sequence[Run]) -> dict[str, Record]:
        """By run, the valid results that trained to their end. A first stage is listed before its run."""

    def stopped(self, run: Run) -> list[Record]:
        """The valid results of a trial that some search stopped early."""

    def journal(self, search: str, known: Collection[str] = ()) -> list[JournalEntry]:
        """A search's entries, less those for the `known` records."""

    def recall(self, runs: Mapping[str, Run]) -> dict[str, Record]:
        """The valid ones among these records, each given with its run. Pruned and failed ones are among them."""

    def add_to_journal(self, search: str, entry: JournalEntry) -> None: ...

    def examples(self, records: Sequence[Record], split: str) -> dict[str, dict[str, np.ndarray]]:
        """The values for each example, by record and then metric. A record may have just been told."""
