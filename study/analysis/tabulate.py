"""From a study's records to its tables."""

import json
import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from study import stats
from study.engine.ledger import Ledger
from study.planner.plan import Arm
from study.planner.spec_writer import overrides, relative, resolved_spec
from study.protocol import Mode
from study.spec.direction import usual_mode
from study.spec.dotted import overlaps
from study.spec.space import range_of
from study.store.records import Record
from study.store.tables import Dimension, Manifest, SearchSummary, Tables, frame
from study.support import provenance
from study.support.files import digest
from study.trainables.program import Run

if TYPE_CHECKING:
    from study.planner.search import Tuner

Row = dict[str, Any]


class Tabulator:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger, self.plan, self.spec = ledger, ledger.plan, ledger.plan.spec
        self.folder = self.plan.document.folder
        self.settled = {
            arm: [
                (run, ledger.records[run.id])
                for run in ledger.finals.get(arm, [])
                if run.id in ledger.records
            ]
            for arm in self.plan.arms
        }
        self.records = {record.run_id: record for pairs in self.settled.values() for _, record in pairs}
        scored = [record.scores for record in self.records.values() if record.scores]
        self.lacks_test = bool(scored) and not any(scores.get("test") for scores in scored)
        self.split = "dev" if self.lacks_test else self.spec.split
        describe = self.plan.program.trainable.describe
        self.descriptions = {
            arm: describe(pairs[0][0].configuration.settings if pairs else self.plan.untuned[arm].settings)
            for arm, pairs in self.settled.items()
        }
        self.tuners = {arm: tuner for arm, tuner in ledger.tuners.items() if self._owns_search(arm)}
        self.modes = self._modes()

    def tables(self, command: str, hardware: str) -> Tables:
        epochs = [
            {"run_id": run_id, "epoch": number, **means}
            for run_id, record in self.records.items()
            for number, means in enumerate(record.epochs, 1)
        ]
        return Tables(
            self._manifest(command, hardware),
            runs=frame(
                "runs", [self._run(arm, *pair) for arm, pairs in self.settled.items() for pair in pairs]
            ),
            trials=frame(
                "trials", [row for arm, tuner in self.tuners.items() for row in self._trials(arm, tuner)]
            ),
            epochs=frame("epochs", epochs),
            examples=self._examples(),
            gains=frame("gains", [row for group in self.plan.groups for row in self._gains(group)]),
            questions=frame("questions", list(self._questions())),
            cases=frame("cases", list(self._cases())),
        )

    def _owns_search(self, arm: Arm) -> bool:
        return not (self.spec.search and self.spec.search.shared) or arm is self.plan.groups[arm.group][0]

    def _reported(self, arms: Sequence[Arm]) -> list[str]:
        """The metrics of the compared split. The one that picks epochs leads, unless it is given on dev alone."""
        found = [
            name
            for arm in arms
            for _, record in self.settled[arm]
            for name in record.scores.get(self.split, {})
        ]
        own = [arm.metric.name for arm in arms if arm.metric]
        return list(dict.fromkeys([*(name for name in own if name in found or not found), *found]))

    def _modes(self) -> dict[str, Mode]:
        known = self.spec.modes | {arm.metric.name: arm.metric.mode for arm in self.plan.arms if arm.metric}
        names = [name for arms in self.plan.groups.values() for name in self._reported(arms)]
        return {name: known.get(name, usual_mode(name)) for name in names}

    def _run(self, arm: Arm, run: Run, record: Record) -> Row:
        splits = dict.fromkeys(["dev", self.split])
        return {
            **record.model_dump(
                include={"run_id", "status", "best_epoch", "seconds", "parameters", "device", "workers"}
            ),
            **{"group": arm.group, "variant": arm.variant, "seed": run.seed, "error": _error(record)},
            **{
                f"{split}_{name}": np.mean(v)
                for split in splits
                for name, v in record.scores.get(split, {}).items()
            },
            **relative(run.configuration.settings, self.folder),
        }

    def _trials(self, arm: Arm, tuner: "Tuner") -> Iterator[Row]:
        for number, record in enumerate(tuner.trials):
            yield {
                **{
                    "group": arm.group,
                    "variant": arm.variant,
                    "number": number,
                    "value": tuner.value(record),
                },
                **{
                    "state": "complete" if record.status == "done" else record.status,
                    "error": _error(record),
                },
                **{"epochs": len(record.epochs), "seconds": record.seconds, **self._searched(arm, record)},
            }

    def _searched(self, arm: Arm, trial: Record) -> Row:
        """A trial's values, less those that its other values left without effect."""
        settings = arm.resolve(trial.point)
        used = [key for key in trial.point if any(overlaps(key, known) for known in settings)]
        return relative({key: settings.get(key, trial.point[key]) for key in used}, self.folder)

    def _examples(self) -> pd.DataFrame:
        lists = [
            (run_id, name, values)
            for run_id, record in self.records.items()
            for name, values in record.scores.get(self.split, {}).items()
            if isinstance(values, list)
        ]
        if not lists:
            return frame("examples", [])
        run_ids, names, values = zip(*lists, strict=True)
        counts = list(map(len, values))
        return pd.DataFrame(
            {
                "run_id": pd.Index(run_ids).repeat(counts),
                "example": np.concatenate([np.arange(count) for count in counts]),
                "metric": pd.Index(names).repeat(counts),
                "value": np.concatenate(values),
            }
        )

    def _gains(self, group: str) -> Iterator[Row]:
        arms, records = self.plan.groups[group], self.ledger.records
        assert arms[0].metric
        taken = {arm.variant for arm in arms}
        references = {
            name + " (reference)" * (name in taken): records[run.id]
            for name, run in self.plan.references[group].items()
            if run.id in records
        }
        keys = {arm: digest([*self.descriptions[arm].examples.get(self.split, [])]) for arm in arms}
        for metric in self._reported(arms):
            scores = {
                arm: self._scores({run.seed: record for run, record in self.settled[arm]}, metric)
                for arm in arms
            }
            compared = [stats.Arm(arm.variant, scores[arm], examples=keys[arm]) for arm in arms]
            for name, record in references.items():
                if found := self._scores({0: record}, metric):
                    compared.append(stats.Arm(name, found, reference=True, examples=keys[arms[0]]))
            margin = self.spec.margin if metric == arms[0].metric.name else None
            statuses = defaultdict(
                list, {arm.variant: [record.status for _, record in self.settled[arm]] for arm in arms}
            )
            for row in stats.gain_rows(compared, self.modes[metric], margin):
                lost = {status: statuses[row["variant"]].count(status) for status in ("failed", "diverged")}
                yield {"group": group, "metric": metric, **row, **lost}

    def _scores(self, records: Mapping[int, Record], metric: str) -> dict[int, np.ndarray]:
        found = {
            seed: np.asarray(r.scores.get(self.split, {}).get(metric, np.nan)) for seed, r in records.items()
        }
        return {seed: values for seed, values in found.items() if np.isfinite(values).all()}

    def _questions(self) -> Iterator[Row]:
        for group, arms in self.plan.groups.items():
            for example, (name, text) in enumerate(self.descriptions[arms[0]].examples.get(self.split, [])):
                yield {"group": group, "example": example, "id": name, "text": text * self.spec.show_text}

    def _cases(self) -> Iterator[Row]:
        for arm, pairs in self.settled.items():
            for _, record in [pair for pair in pairs if pair[1].cases.get(self.split)][:1]:
                case = record.cases[self.split] if self.spec.show_text else _blanked(record.cases[self.split])
                yield {
                    "run_id": record.run_id,
                    "group": arm.group,
                    "variant": arm.variant,
                    "case": json.dumps(case),
                }

    def _search(self, arm: Arm, tuner: "Tuner") -> SearchSummary:
        assert self.spec.search
        trials, winner = tuner.trials, tuner.winner
        point = (winner or trials[0]).point
        ranges = {key: range_of(key, dimension, point) for key, dimension in arm.space.items()}
        return SearchSummary(
            group=arm.group,
            variant=arm.variant,
            budget=tuner.budget,
            shared=self.spec.search.shared,
            winner=next((number for number, trial in enumerate(trials) if trial is winner), None),
            best=self._searched(arm, winner) if winner else {},
            space={
                key: Dimension(kind=values.kind, values=list(values.values)) for key, values in ranges.items()
            },
            importance=tuner.importance(),
        )

    def _manifest(self, command: str, hardware: str) -> Manifest:
        plan, spec, program = self.plan, self.spec, self.plan.program
        notes = [note for description in self.descriptions.values() for note in description.notes]
        notes += ["The trainable reports no test score, so variants are compared on dev."] * self.lacks_test
        notes += [
            f"No trial of {arm.label} completed, so it has no final runs."
            for arm, runs in self.ledger.finals.items()
            if not runs
        ]
        fingerprints: dict[str, set[str]] = defaultdict(set)
        for configuration in plan.untuned.values():
            files = {
                name: value
                for name, value in configuration.key.items()
                if name.startswith(("input ", "the code"))
            }
            for name, value in (dict(program.trainable.identify(configuration.settings)) | files).items():
                fingerprints[name].add(value)
        return Manifest.model_validate(
            {
                **spec.model_dump(include={"name", "description", "margin", "sweep", "seeds", "show_text"}),
                "metric": next(iter(self.modes)),
                "modes": self.modes,
                "split": self.split,
                "groups": list(plan.groups),
                "variants": {arm.variant: relative(overrides(plan, arm), self.folder) for arm in plan.arms},
                "planned": len(plan.untuned) * len(spec.seeds),
                "finished": self.ledger.is_complete,
                "searches": [self._search(arm, tuner) for arm, tuner in self.tuners.items() if tuner.journal],
                "paper": spec.paper.scores if spec.paper else {},
                "paper_source": spec.paper.source if spec.paper else "",
                "notes": list(dict.fromkeys(notes)),
                "command": provenance.without_absolute_paths(command),
                "spec": provenance.without_absolute_paths(resolved_spec(plan, self.folder)),
                "versions": provenance.versions(),
                "commit": provenance.commit(self.folder),
                "hardware": hardware,
                "fingerprints": {name: sorted(values) for name, values in fingerprints.items()},
                "reports": os.path.relpath(Path(spec.reports).expanduser()),
                "written": datetime.now(UTC).isoformat(timespec="seconds"),
            }
        )


def _error(record: Record) -> str:
    return provenance.without_absolute_paths(record.error)


def _blanked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _blanked(item) for key, item in value.items()}
    return list(map(_blanked, value)) if isinstance(value, list) else "" if isinstance(value, str) else value
