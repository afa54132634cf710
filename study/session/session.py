"""One study within an invocation: its plan, its claim on the store, and its folder."""

import shlex
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich.console import Console

from study.engine.committer import Committer
from study.engine.dispatcher import Work
from study.engine.progress import Progress
from study.engine.retries import FailureStreak
from study.planner.outline import outline_of
from study.planner.plan import make_plan
from study.planner.planner import Planner
from study.planner.spec_writer import written_specs
from study.session.naming import Owner, with_lasting_outputs
from study.session.pulse import Pulse
from study.session.reasons import keys_of
from study.spec.reader import Document, read
from study.store import format_1, running
from study.store.claims import Claim, Demand, read_claim, write_claim
from study.store.filesystem import Folder
from study.store.outline import Outline, read_outline, write_outline
from study.store.records import Record
from study.store.runs import RunStore
from study.store.status import SO_FAR
from study.store.writer import Writer
from study.support import provenance
from study.support.files import digest
from study.support.masking import Redactor
from study.trainables.cache import Cache
from study.trainables.project import CHANGED
from study.trainables.validity import Validity

if TYPE_CHECKING:
    from study.store.tables import Tables

PARTIAL_SECONDS = 15  # the least time between writes of an unfinished study's tables
SpecSource = str | Path | Mapping[str, Any]
Overrides = Sequence[str] | Mapping[str, Any]


class Session:
    def __init__(
        self,
        spec: SpecSource,
        overrides: Overrides,
        console: Console,
        function: Callable[..., Any] | None = None,
        force: bool = False,
        taken: Sequence[str] = (),
    ) -> None:
        """It writes nothing until `open`. `taken` are the names of the invocation's other studies."""
        self.console, self.function = console, function
        self.demand = digest(sorted(_typed(overrides)))
        document = with_lasting_outputs(read(spec, overrides))
        self.command = _command(spec, overrides, document)
        self.storage, self.reports = Folder(document.spec.storage), Folder(document.spec.reports)
        self.owner = None if isinstance(spec, Mapping) else Owner(Path(spec).expanduser())
        name = self.owner.free_name(document, taken) if self.owner else document.spec.name
        if name != document.spec.name:
            console.print(f"Another spec has the name {document.spec.name}, so {spec} goes by {name}.")
        self.name, self.store = name, RunStore(self.storage, name)
        self.claim = read_claim(self.store, name) or self._claim_from_folder()
        if force:
            self.claim.forced = time.time()
        self.document = replace(document, spec=document.spec.model_copy(update={"name": name}))
        self.plan = make_plan(self.document, function, self.claim.kept.defaults)
        self.writer: Writer | None = None
        self.nodes: Sequence[Mapping[str, str]] = ()
        self._publisher, self._published = ThreadPoolExecutor(1, "study-tables"), Future[float]()
        self._published.set_result(time.monotonic() + PARTIAL_SECONDS)  # when the next is due
        self._tabulated, self._claimed = 0, -1
        self.pulse = Pulse(name, self.folder.url)

    @property
    def folder(self) -> Folder:
        return self.storage / self.name

    @property
    def records(self) -> list[Record]:
        trials = (trial for search in self.planner.searches for trial in search.trials)
        return [
            *self.planner.records.values(),
            *(each for trial in trials for each in trial.records.values()),
        ]

    def open(self, writer: Writer) -> None:
        self.storage.check_writable()
        self.reports.check_writable()
        self.store, self.writer = RunStore(self.storage, self.name), writer
        if moved := format_1.set_tables_aside(self.storage, self.name):
            self.console.print(f"The tables that release 0.1 wrote are kept in {moved}.")
        if not self.folder.listing(
            ""
        ):  # its folder may have been moved, and still refers to what was asked then
            self.claim.demands = {
                f"{key} {time.time()}"[:40]: each for key, each in self.claim.demands.items()
            }
        if self.owner:
            self.owner.mark(self.folder)
        self.pulse.start()

    def look_up(self, prefix: str = "") -> None:
        """Find what the store has of the study."""
        self.cache = Cache(self.store, Validity(self.plan.program, self.claim, self.nodes), self.writer)
        self.planner = Planner(self.plan, self.cache)
        self.progress = Progress(self.planner, self.console, prefix)
        self.streak = FailureStreak(len(self.plan.untuned), has_results=self.planner.settled > 0)
        self._committed: set[str] = set()
        self.pulse.say(stage="preparing", counts=self.progress.counts)

    def work(self) -> Work:
        """From now on, `study clean` spares what the study asks for, and an interrupted `--force` still holds."""
        assert self.writer
        self._write_specs()
        self._stake_claim()
        self.writer.flush()
        committer = Committer(self.cache, self.folder, self.writer)
        self._committed = committer.committed
        work = Work(
            self.name, self.planner, committer, self.progress, self.streak, self.plan.spec.resources.fuse
        )
        self.pulse.watch(self.planner, work, self._outline)
        return work

    def tick(self) -> None:
        """Now and then, another thread brings the tables up to date from the store."""
        assert self.writer
        self._stake_claim()
        self.pulse.tick()
        settled = self.progress.done + self.progress.failed
        if (
            settled > self._tabulated
            and self._published.done()
            and time.monotonic() > self._published.result()
        ):
            started, self._tabulated = time.monotonic(), settled
            written = self.writer.submit(write_outline, self.folder, outline := self._outline())
            self._published = self._publisher.submit(self._publish_partly, outline, written, started)

    def publish(self) -> Tables:
        from study.analysis.publish import link_logs, write_tables

        assert self.writer
        self._publisher.shutdown()
        self.writer.flush()
        outline = self._outline()
        self.plan.program.check_identity_unchanged()  # the tables quote fingerprints as they are now
        write_outline(self.folder, outline)
        self.folder.remove([SO_FAR])
        # Only a disk has links. Elsewhere a second name is a copy, which is worth it only where a run failed.
        failures = {record.id for record in self.records if record.status == "failed"}
        logged = [record for record in outline.records if self.folder.is_local or record in failures]
        link_logs(self.folder, logged, self.store, self._committed)
        tables = write_tables(self.folder, outline, self.store)
        self._write_specs()
        if self.planner.is_over:
            running.clear_running(self.folder)
            searches = {search.key for search in self.planner.searches}
            failed = {
                record.run for record in self.records if record.status == "failed"
            }  # they keep checkpoints
            self.claim.demands[self.demand] = Demand(
                records=set(outline.records), runs=failed, searches=searches
            )
            self.claim.keys = keys_of(self.plan)
            write_claim(self.store, self.name, self.claim)
        return tables

    def changed_while_in_use(self) -> list[str]:
        return sorted(
            {name for record in self.records for name, then in record.used.files.items() if then == CHANGED}
        )

    def _publish_partly(self, outline: Outline, written: Future[Any], started: float) -> float:
        from study.analysis.publish import write_tables

        written.result()
        write_tables(self.folder, outline, self.store)
        return time.monotonic() + max(PARTIAL_SECONDS, 30 * (time.monotonic() - started))

    def _outline(self) -> Outline:
        notes = [
            f"{name} changed while runs were reading it, so they may not be comparable. They train again next time."
            for name in self.changed_while_in_use()
        ]
        if kept := self._kept_changes():
            notes.append(f"Runs from before these changes were kept with --keep-cached: {'; '.join(kept)}.")
        return outline_of(
            self.planner,
            notes,
            command=provenance.without_absolute_paths(self.command),
            versions=provenance.versions(),
            commit=provenance.commit(self.plan.document.folder),
            hardware=self.claim.hardware or provenance.hardware([]),
            written=datetime.now(UTC).isoformat(timespec="seconds"),
        )

    def _kept_changes(self) -> list[str]:
        if not self.claim.kept.changes and not self.claim.kept.defaults:
            return []
        found = self.cache.found.values()
        changes = {
            str(change) for run, record in found for change in self.cache.validity.changes(run, record.used)
        }
        return [*sorted(changes), *(f"{name} is new" for name in self.claim.kept.defaults)]

    def _stake_claim(self) -> None:
        """What the same demand had before stays claimed until this one is finished."""
        assert self.writer
        if self._claimed != len(self.planner.wanted):
            self._claimed = len(self.planner.wanted)
            demand = self.claim.demands.setdefault(self.demand, Demand())
            demand.runs |= self.planner.wanted.keys()
            demand.searches |= {search.key for search in self.planner.searches}
            demand.unfinished_since = demand.unfinished_since or time.time()
            self.writer.submit(write_claim, self.store, self.name, self.claim.model_copy(deep=True))

    def _claim_from_folder(self) -> Claim:
        """Where the claim is lost or damaged, the study's tables still say what it had."""
        outline = read_outline(self.folder)
        return Claim(demands={self.demand: Demand(records=set(outline.records))} if outline else {})

    def _write_specs(self) -> None:
        home = Path(self.folder.root).resolve() if self.folder.is_local else None
        if self.plan.document.folder.resolve() != home:  # else the spec being run may be one of these
            specs = written_specs(self.planner, home)
            self.folder.write_all({name: text.encode() for name, text in specs.items()})


def _typed(overrides: Overrides) -> list[str]:
    return (
        [f"{key}={value}" for key, value in overrides.items()]
        if isinstance(overrides, Mapping)
        else list(overrides)
    )


def _command(spec: SpecSource, overrides: Overrides, document: Document) -> str:
    words = ["python", "-m", "study.run", "spec.yaml" if isinstance(spec, Mapping) else str(spec)]
    redact = Redactor({"settings": document.layers[-1].values, **document.spec.model_dump()}, {})
    return shlex.join([*words, *map(redact, _typed(overrides))])
