"""From a study's outline and its stored results to its tables."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from study import stats
from study.analysis.examples import examples_table
from study.analysis.scores import compared_metrics, compared_split, lacks_test, variant_scores
from study.errors import StudyError
from study.protocol import Mode
from study.spec.direction import usual_mode
from study.store.examples import read_examples
from study.store.manifest import Manifest
from study.store.outline import ArmOutline, Outline
from study.store.records import Record, worst_status
from study.store.runs import RunStore
from study.store.tables import AT_BASELINE, Tables, frame
from study.support import provenance

Row = dict[str, Any]
SHOWN_AT_BASELINE = (
    "mean sd seeds failed diverged diff diff_low diff_high delta delta_low delta_high p p_holm verdict caveat"
)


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
        self.split = compared_split(self.finals.values(), self.manifest.split)
        compared = [
            *self.finals,
            *(name for arm in outline.arms for name in arm.at_baseline.values()),
            *(name for labelled in outline.references.values() for name in labelled.values()),
        ]
        self.examples = read_examples(
            store, [self.records[name] for name in dict.fromkeys(compared)], self.split
        )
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
            examples=examples_table(self.examples, list(self.finals)),
            questions=frame("questions", list(self._questions())),
            cases=frame("cases", list(self._cases())),
        )

    def _seeds(self, arm: ArmOutline) -> dict[int, Record]:
        return {seed: self.records[name] for seed, name in arm.records.items()}

    def _reported(self, arms: Sequence[ArmOutline]) -> list[str]:
        records = [record for arm in arms for record in self._seeds(arm).values()]
        return compared_metrics(records, self.split, [arm.metric for arm in arms])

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
            "search": arm.search_of[seed],
            **arm.settings[arm.search_of[seed]],
        }

    def _trials(self, arm: ArmOutline) -> Iterator[Row]:
        """A trial of several seeds has their mean scores, and their epochs and seconds together."""
        for number, trial in enumerate(arm.trials):
            records = [self.records[name] for name in trial.records]
            scores = [record.scores.get("dev", {}) for record in records]
            means = {name: fmean(each.get(name, math.nan) for each in scores) for name in scores[0]}
            status = worst_status(records)
            yield {
                "group": arm.group,
                "variant": arm.variant,
                "number": number,
                "search": trial.search,
                "value": means.get(arm.metric, math.nan),
                "state": "complete" if status == "done" else status,
                "error": next(filter(None, map(_error, records)), ""),
                "epochs": sum(len(record.epochs) for record in records),
                "seconds": sum(record.seconds for record in records),
                **{f"dev_{name}": mean for name, mean in means.items()},
                **trial.settings,
            }

    def _gains(self, group: str) -> Iterator[Row]:
        arms = self.groups[group]
        for metric in self._reported(arms):
            rows = self._compare(arms, [arm.records for arm in arms], metric, self._references(arms, metric))
            if any(arm.at_baseline for arm in arms):
                borrowed = self._compare(
                    arms, [arms[0].records, *(arm.at_baseline for arm in arms[1:])], metric
                )
                for row, other in zip(rows[1:], borrowed[1:], strict=False):
                    row.update(
                        {f"{AT_BASELINE}{column}": other[column] for column in SHOWN_AT_BASELINE.split()}
                    )
            yield from ({"group": group, "metric": metric, **row} for row in rows)

    def _compare(
        self,
        arms: Sequence[ArmOutline],
        record_ids: Sequence[Mapping[int, str]],
        metric: str,
        references: Sequence[stats.VariantScores] = (),
    ) -> list[Row]:
        """`record_ids` has each arm's runs by seed."""
        group, records = (
            arms[0].group,
            [{seed: self.records[name] for seed, name in each.items()} for each in record_ids],
        )
        scores = [self._scores(arm, arm.variant, own, metric) for arm, own in zip(arms, records, strict=True)]
        rows = stats.gain_rows(
            [*scores, *references],
            self.modes[metric],
            self.manifest.margin if metric == arms[0].metric else None,
            self.outline.compared_searches.get(group),
            stats.Looks(tuple(self.outline.looks.get(group) or [len(self.manifest.seeds)])),
        )
        for number, row in enumerate(rows):
            own = records[number].values() if number < len(arms) else []  # else it is a reference
            counts = Counter(record.status for record in own)
            row.update(failed=counts["failed"], diverged=counts["diverged"])
        return rows

    def _references(self, arms: Sequence[ArmOutline], metric: str) -> list[stats.VariantScores]:
        taken, found = {arm.variant for arm in arms}, []
        for label, name in self.outline.references.get(arms[0].group, {}).items():
            shown = f"{label} (reference)" if label in taken else label
            scores = replace(
                self._scores(arms[0], shown, {0: self.records[name]}, metric), reference=True, planned=1
            )
            found += [scores] if scores.finished else []
        return found

    def _scores(
        self, arm: ArmOutline, name: str, records: Mapping[int, Record], metric: str
    ) -> stats.VariantScores:
        example_set = arm.example_sets.get(self.split, "")
        return variant_scores(
            name, records, self.examples, self.split, metric, example_set, len(arm.search_of)
        )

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
        if lacks_test(self.finals.values()):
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
