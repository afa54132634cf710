"""The store's results as one study may use them."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

from study.store.records import JournalEntry, Record
from study.store.runs import RunStore
from study.store.writer import Writer
from study.trainables.runs import Run
from study.trainables.validity import Change, Validity

if TYPE_CHECKING:
    import numpy as np


class Cache:
    """Gives the planner its `Results`. With no writer, as in a dry run, it changes nothing."""

    def __init__(self, store: RunStore, validity: Validity, writer: Writer | None = None) -> None:
        self.store, self.validity, self.writer = store, validity, writer
        self.objections: dict[str, dict[Change, None]] = defaultdict(dict)  # to stored results, by arm
        self.found: dict[str, tuple[Run, Record]] = {}  # what was given out, by run
        self._in_use: dict[str, Record] = {}  # by run
        self._claimed = {record for demand in validity.claim.demands.values() for record in demand.records}

    def find(self, runs: Sequence[Run]) -> dict[str, Record]:
        """Of several valid results, a study stays with the one that it has used, whatever others force."""
        stored, found = self.store.results([run.id for run in runs]), {}
        for run in runs:
            whole = [record for record in stored.get(run.id, []) if record.status in ("done", "diverged")]
            whole.sort(key=lambda record: (record.id in self._claimed, record.finished), reverse=True)
            if record := self._first_valid(run, whole):
                found[run.id] = record
        return found

    def stopped(self, run: Run) -> list[Record]:
        stored = self.store.results([run.id]).get(run.id, [])
        return [
            record for record in stored if record.status == "pruned" and not self._objections(run, record)
        ]

    def journal(self, search: str, known: Collection[str] = ()) -> list[JournalEntry]:
        return self.store.journal(search, known)

    def recall(self, runs: Mapping[str, Run]) -> dict[str, Record]:
        """The valid ones among these records, each given with its run."""
        stages = {stage.id: stage for run in runs.values() for stage in list(run.with_stages())[:-1]}
        self.find([stage for stage in stages.values() if stage.id not in self._in_use])
        stored = self.store.read(list(runs)).items()
        valid = {name: record for name, record in stored if not self._objections(runs[name], record)}
        standing = {record.run for record in valid.values()}
        for name, record in stored:
            if record.run not in standing or name in valid:
                self._first_valid(runs[name], [record])
        return valid

    def add_to_journal(self, search: str, entry: JournalEntry) -> None:
        if self.writer:
            self.writer.submit(self.store.add_to_journal, search, entry)

    def examples(self, records: Sequence[Record], split: str) -> dict[str, dict[str, np.ndarray]]:
        from study.store.examples import read_examples  # only a study that adds seeds needs it so early

        if self.writer:
            self.writer.flush()
        # A record that has just been trained learns of its files only in the store.
        stored = self.store.read([record.id for record in records])
        return read_examples(self.store, list(stored.values()), split)

    def use(self, record: Record) -> None:
        """A result that has just been trained."""
        self._in_use[record.run] = record

    def first_stage(self, run: Run) -> Record | None:
        return self._in_use.get(run.first_stage.id) if run.first_stage else None

    def first_stage_id(self, run: Run) -> str:
        return record.id if (record := self.first_stage(run)) else ""

    def _objections(self, run: Run, record: Record) -> list[Change]:
        return self.validity.objections(run, record.used, record.finished, self.first_stage_id(run))

    def _first_valid(self, run: Run, records: Sequence[Record]) -> Record | None:
        for record in records:
            if not self._objections(run, record):
                self._in_use[run.id], self.found[run.id] = record, (run, record)
                return record
        if records:
            self.objections[run.arm].update(dict.fromkeys(self._objections(run, records[0])))
        return None
