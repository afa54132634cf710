"""What a study needs and what it has: the store's answer to "what is missing?", kept current."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from study.planner.plan import Arm, Plan
from study.store.cache import RunStore
from study.store.records import Claim, Record
from study.support.files import content_digest
from study.trainables.program import Configuration, Run

if TYPE_CHECKING:
    from study.planner.search import Tuner


class Ledger:
    def __init__(self, plan: Plan, store: RunStore, force: bool = False) -> None:
        self.plan, self.store, self.force = plan, store, force
        self.records: dict[str, Record] = {}  # every settled run but trials, by id
        self.wanted: dict[str, Run] = {}  # every run but trials, by id
        self.trained: set[str] = set()  # by this invocation
        self.finals: dict[Arm, list[Run]] = {}  # an arm has none until its search is over
        self.tuners: dict[Arm, Tuner] = self._tuners()
        self.cached = sum(len(tuner.trials) for tuner in self.searches)
        self.want([run for runs in plan.references.values() for run in runs.values()])
        for arm in plan.arms:
            if arm not in self.tuners:
                self._plan_finals(arm, plan.untuned[arm])
        self.want(run for runs in self.finals.values() for run in runs)
        for tuner in self.searches:
            if tuner.is_over:
                self.conclude(tuner)

    @property
    def searches(self) -> list["Tuner"]:
        return list(dict.fromkeys(self.tuners.values()))

    @property
    def missing(self) -> list[Run]:
        return [run for run_id, run in self.wanted.items() if run_id not in self.records]

    @property
    def total(self) -> int:
        """Runs and trials, as far as can be told now. Reference rows are not counted."""
        references = {run.id for runs in self.plan.references.values() for run in runs.values()}
        trials = sum(len(t.running) + t.missing + min(len(t.journal), t.budget) for t in self.searches)
        unplanned = (len(self.plan.untuned) - len(self.finals)) * len(self.plan.spec.seeds)
        return len(self.wanted) - len(references) + trials + unplanned

    @property
    def is_complete(self) -> bool:
        return len(self.records) == len(self.wanted) and len(self.finals) == len(self.plan.untuned)

    def want(self, runs: Iterable[Run]) -> list[Run]:
        """Note runs as needed, with their first stages. Returns the new ones that the store lacks."""
        new = {stage.id: stage for run in runs for stage in run.with_stages() if stage.id not in self.wanted}
        self.wanted |= new
        found = self.stored(list(new))
        self.records |= found
        self.cached += sum(not new[run_id].is_reference for run_id in found)
        return [run for run_id, run in new.items() if run_id not in found]

    def stored(self, run_ids: list[str]) -> dict[str, Record]:
        return {} if self.force else self.current(self.store.read(run_ids))

    def current(self, records: dict[str, Record]) -> dict[str, Record]:
        return {run_id: record for run_id, record in records.items() if not any(self.changed_imports(record))}

    def changed_imports(self, record: Record) -> Iterator[str]:
        for name, then in record.imports.items():
            file = self.plan.program.folder / name
            if not file.is_file() or content_digest(file) != then:
                yield name

    def conclude(self, tuner: "Tuner") -> list[Run]:
        """Plan the winner's runs on fresh seeds, for every arm that this search serves."""
        arms, winner = [arm for arm, its in self.tuners.items() if its is tuner], tuner.winner
        for arm in arms:
            if winner:
                self._plan_finals(
                    arm, arm.configure({k: v for k, v in winner.point.items() if k in arm.space})
                )
            else:
                self.finals[arm] = []
        return self.want(run for arm in arms for run in self.finals[arm])

    def claim(self) -> Claim:
        keys = {arm.label: dict(configuration.key) for arm, configuration in self.plan.untuned.items()}
        return Claim(runs=set(self.wanted), searches={tuner.key for tuner in self.searches}, keys=keys)

    def _plan_finals(self, arm: Arm, configuration: Configuration) -> None:
        self.finals[arm] = [arm.run(configuration, seed) for seed in self.plan.spec.seeds]

    def _tuners(self) -> dict[Arm, "Tuner"]:
        options = self.plan.spec.search
        if options is None:
            return {}
        from study.planner.search import Tuner  # Optuna takes a while to import

        by_key: dict[str, Tuner] = {}
        tuners = {}
        for arm in self.plan.arms:
            tuned = self.plan.groups[arm.group][0] if options.shared else arm
            if tuned.space and arm.space:
                tuner = Tuner(tuned, self.plan.untuned[tuned], options)
                tuners[arm] = by_key.setdefault(tuner.key, tuner)
        for tuner in by_key.values():
            tuner.resume({} if self.force else self.current(self.store.journal(tuner.key)))
            tuner.notice_exhaustion()
        return tuners
