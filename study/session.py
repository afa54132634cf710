"""One invocation of a study: train what is missing, then write its tables, logs and specs."""

import math
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from rich.console import Console

from study.engine.cluster import connected
from study.engine.ledger import Ledger
from study.engine.progress import Progress
from study.engine.schedule import Schedule
from study.planner.plan import Plan
from study.planner.spec_writer import best_spec, file_name, resolved_spec
from study.store.cache import RunStore
from study.store.filesystem import Folder
from study.store.records import Record
from study.support import provenance
from study.support.imports import imported_meanwhile

if TYPE_CHECKING:
    from study.store.tables import Tables

PARTIAL_SECONDS = 15  # the least time between writes of an unfinished study's tables


class Session:
    def __init__(self, plan: Plan, console: Console, command: str, force: bool = False) -> None:
        self.plan, self.command = plan, command
        storage = Folder(plan.spec.storage)
        storage.check_writable()
        Folder(plan.spec.reports).check_writable()
        self.folder = storage / plan.spec.name
        self.ledger = Ledger(plan, RunStore(storage), force)
        self.progress = Progress(self.ledger, console)
        self.hopeless: Record | None = None
        self._hardware = self.ledger.store.read_claim(plan.spec.name).hardware or provenance.hardware([])
        self._due, self._tabulated = time.monotonic() + PARTIAL_SECONDS, 0

    @property
    def records(self) -> list[Record]:
        return [
            *self.ledger.records.values(),
            *(trial for tuner in self.ledger.searches for trial in tuner.trials),
        ]

    def run(self, address: str | None = None) -> "Tables":
        if not self.ledger.is_complete:
            try:
                self._train(address)
            except KeyboardInterrupt:
                if self.progress.done:
                    self._write()
                raise
        tables = self._write()
        self._write_logs()
        self._write_specs()
        return tables

    def _train(self, address: str | None) -> None:
        plan, ledger = self.plan, self.ledger
        unsearched = [tuner.untuned for tuner in ledger.searches if not tuner.is_over]
        wanted = [*(run.configuration for run in ledger.missing), *unsearched]
        for settings in {configuration.id: configuration.settings for configuration in wanted}.values():
            plan.program.trainable.prepare(settings)  # bad data shows before Ray starts
        plan.program.check_identity_unchanged()
        self._write_specs()  # from now on, `study clean` sees the study's folder
        schedule = Schedule(ledger, self.progress)
        try:
            with (
                ExitStack() as stopping,
                self.progress,
                # It goes after Ray, whose workers write to it. A cluster's may outlast us by a moment.
                TemporaryDirectory(prefix="study-", ignore_cleanup_errors=True) as scratch,
                connected(address, math.ceil(plan.spec.resources.cpu)) as is_remote,
            ):
                from study.engine.tuning import run_schedule

                nodes = run_schedule(schedule, is_remote, Path(scratch), self._write_if_due)
                self._hardware = provenance.hardware(nodes)
                stopping.enter_context(
                    imported_meanwhile("study.analysis.tabulate", "study.report.page", "seaborn")
                )
        finally:
            schedule.writer.flush()
        self.hopeless = schedule.hopeless

    def _write_if_due(self) -> None:
        started, settled = time.monotonic(), self.progress.done + self.progress.failed
        if started > self._due and settled > self._tabulated:
            self._write()
            self._tabulated, cost = settled, time.monotonic() - started
            self._due = time.monotonic() + max(PARTIAL_SECONDS, 30 * cost)

    def _write(self) -> "Tables":
        from study.analysis.tabulate import Tabulator
        from study.store.tables import save

        tables = Tabulator(self.ledger).tables(self.command, self._hardware)
        self.plan.program.check_identity_unchanged()  # the tables quote fingerprints as they are now
        save(tables, self.folder)
        if tables.manifest.finished:
            claim = self.ledger.claim()
            claim.hardware = self._hardware
            self.ledger.store.write_claim(self.plan.spec.name, claim)
        return tables

    def _write_logs(self) -> None:
        records, present = (
            {f"{record.run_id}.log": record for record in self.records},
            self.folder.listing("logs"),
        )
        self.folder.remove(
            [f"logs/{name}" for name in present if name not in records and name.endswith(".log")]
        )
        logs = {name: record.as_log().encode() for name, record in records.items()}
        self.folder.write_all(
            {
                f"logs/{name}": log
                for name, log in logs.items()
                if records[name].run_id in self.ledger.trained
                or present.get(name, {}).get("size") != len(log)
            }
        )

    def _write_specs(self) -> None:
        plan, ledger, folder = self.plan, self.ledger, self.folder
        home = Path(folder.root).resolve() if folder.is_local else None
        specs = {"spec.yaml": resolved_spec(plan, home)}
        for number, (group, arms) in enumerate(plan.groups.items() if plan.spec.search else []):
            if tuned := {
                arm: ledger.finals[arm][0].configuration.settings for arm in arms if ledger.finals.get(arm)
            }:
                name = f"best-{file_name(group)}.yaml" if group else "best.yaml"
                specs[f"best-{number}.yaml" if name in specs else name] = best_spec(plan, tuned, home)
        if plan.document.folder.resolve() != home:  # else the spec being run may be one of these
            folder.write_all({name: text.encode() for name, text in specs.items()})
