"""From a study's outline and its stored results to its tables."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from study import stats
from study.analysis.examples import ExampleValues
from study.errors import StudyError
from study.protocol import Mode
from study.spec.direction import usual_mode
from study.store.manifest import Manifest
from study.store.outline import ArmOutline, Outline
from study.store.records import Record
from study.store.runs import RunStore
from study.store.tables import Tables, frame
from study.support import provenance

Row = dict[str, Any]


class Tabulator:
    def __init__(self, outline: Outline, store: RunStore) -> None:
        self.outline, self.manifest = outline, outline.manifest
        self.records = store.read(outline.records)
        if lost := set(outline.records) - self.records.keys():
            raise StudyError(
                f"{store.storage.url} lacks {len(lost)} of the study's results; run the study again"
            )
        self.groups: dict[str, list[ArmOutline]] = defaultdict(list)
        for arm in outline.arms:
            self.groups[arm.group].append(arm)
        self.finals = {name: self.records[name] for arm in outline.arms for name in arm.records.values()}
        scored = [record.scores for record in self.finals.values() if record.scores]
        self.lacks_test = bool(scored) and not any(scores.get("test") for scores in scored)
        self.split = "dev" if self.lacks_test else self.manifest.split
        references = [
            self.records[name] for labelled in outline.references.values() for name in labelled.values()
        ]
        self.values = ExampleValues(store, [*self.finals.values(), *references], self.split)
        self.modes: dict[str, Mode | None] = {
            name: outline.modes.get(name) or usual_mode(name)
            for arms in self.groups.values()
            for name in self._reported(arms)
        }

    def tables(self) -> Tables:
        arms = self.outline.arms
        epochs = [
            {"run_id": name, **epoch} for name, record in self.finals.items() for epoch in record.epochs
        ]
        return Tables(
            self._manifest(),
            runs=frame(
                "runs",
                [self._run(arm, seed, record) for arm in arms for seed, record in self._seeds(arm).items()],
            ),
            trials=frame("trials", [row for arm in arms for row in self._trials(arm)]),
            epochs=frame("epochs", epochs).astype({"epoch": int}),
            gains=frame("gains", [row for group in self.groups for row in self._gains(group)]),
            examples=self.values.table(list(self.finals)),
            questions=frame("questions", list(self._questions())),
            cases=frame("cases", list(self._cases())),
        )

    def _seeds(self, arm: ArmOutline) -> dict[int, Record]:
        return {seed: self.records[name] for seed, name in arm.records.items()}

    def _reported(self, arms: Sequence[ArmOutline]) -> list[str]:
        """The metrics of the compared split. The one that picks epochs leads, unless it is given on dev alone."""
        records = (record for arm in arms for record in self._seeds(arm).values())
        found = dict.fromkeys(name for record in records for name in record.scores.get(self.split, {}))
        return list(
            dict.fromkeys([*(arm.metric for arm in arms if arm.metric in found or not found), *found])
        )

    def _run(self, arm: ArmOutline, seed: int, record: Record) -> Row:
        splits = dict.fromkeys(["dev", self.split])
        return {
            **record.model_dump(
                include={"status", "best_epoch", "seconds", "parameters", "device", "workers"}
            ),
            **{
                "run_id": record.id,
                "group": arm.group,
                "variant": arm.variant,
                "seed": seed,
                "error": _error(record),
            },
            **{
                f"{split}_{name}": mean
                for split in splits
                for name, mean in record.scores.get(split, {}).items()
            },
            **arm.settings,
        }

    def _trials(self, arm: ArmOutline) -> Iterator[Row]:
        for number, trial in enumerate(arm.trials):
            record = self.records[trial.record]
            yield {
                "group": arm.group,
                "variant": arm.variant,
                "number": number,
                "value": record.scores.get("dev", {}).get(arm.metric, math.nan),
                "state": "complete" if record.status == "done" else record.status,
                "error": _error(record),
                "epochs": len(record.epochs),
                "seconds": record.seconds,
                **trial.settings,
            }

    def _gains(self, group: str) -> Iterator[Row]:
        arms = self.groups[group]
        statuses = {
            arm.variant: Counter(record.status for record in self._seeds(arm).values()) for arm in arms
        }
        references = {
            f"{label} (reference)" if label in statuses else label: self.records[name]
            for label, name in self.outline.references.get(group, {}).items()
        }
        example_sets = [arm.example_sets.get(self.split, "") for arm in arms]
        for metric in self._reported(arms):
            compared = [
                stats.VariantScores(arm.variant, self._scores(self._seeds(arm), metric), examples=examples)
                for arm, examples in zip(arms, example_sets, strict=True)
            ]
            for label, record in references.items():
                if found := self._scores({0: record}, metric):
                    compared.append(
                        stats.VariantScores(label, found, reference=True, examples=example_sets[0])
                    )
            margin = self.manifest.margin if metric == arms[0].metric else None
            for row in stats.gain_rows(compared, self.modes[metric], margin):
                counts = statuses.get(row["variant"], Counter())
                yield {
                    "group": group,
                    "metric": metric,
                    **row,
                    "failed": counts["failed"],
                    "diverged": counts["diverged"],
                }

    def _scores(self, records: Mapping[int, Record], metric: str) -> dict[int, np.ndarray]:
        found = {seed: self.values.of(record, metric) for seed, record in records.items()}
        return {seed: values for seed, values in found.items() if np.isfinite(values).all()}

    def _questions(self) -> Iterator[Row]:
        for group, splits in self.outline.questions.items():
            for example, (name, text) in enumerate(splits.get(self.split, [])):
                yield {"group": group, "example": example, "id": name, "text": text}

    def _cases(self) -> Iterator[Row]:
        for arm in self.outline.arms:
            for record in [each for each in self._seeds(arm).values() if each.cases.get(self.split)][:1]:
                case = (
                    record.cases[self.split]
                    if self.manifest.show_text
                    else _blanked(record.cases[self.split])
                )
                yield {
                    "run_id": record.id,
                    "group": arm.group,
                    "variant": arm.variant,
                    "case": json.dumps(case),
                }

    def _manifest(self) -> Manifest:
        notes = list(self.manifest.notes)
        if self.lacks_test:
            notes.append("The trainable reports no test score, so variants are compared on dev.")
        versions: dict[str, set[str]] = defaultdict(set)
        for record in self.records.values():
            for name, version in record.used.libraries.items():
                versions[name].add(version)
        ran = {name: " and ".join(sorted(versions[name])) for name in sorted(versions)}
        if mixed := [f"{name} {ran[name]}" for name in ran if len(versions[name]) > 1]:
            notes.append(f"The runs differ in their libraries: {'; '.join(mixed)}.")
        known = {"metric": next(iter(self.modes)), "modes": self.modes, "split": self.split}
        return self.manifest.model_copy(
            update={**known, "notes": notes, "versions": self.manifest.versions | ran}
        )


def _error(record: Record) -> str:
    return provenance.without_absolute_paths(record.error)


def _blanked(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _blanked(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_blanked, value))
    return "" if isinstance(value, str) else value
