"""From a study's outline and its stored results to its tables."""

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

from study.analysis.examples import examples_table
from study.analysis.judge import Group, Judge
from study.analysis.scores import ArmRuns, compared_split, lacks_test
from study.errors import StudyError
from study.store.examples import read_examples
from study.store.manifest import Asked, GroupRules, Manifest
from study.store.outline import ArmOutline, Outline
from study.store.records import Record, worst_status
from study.store.runs import RunStore
from study.store.tables import AT_BASELINE, Tables, frame
from study.support import provenance

Row = dict[str, Any]
SHOWN_AT_BASELINE = (
    "mean sd seeds failed diverged diff diff_low diff_high delta delta_low delta_high p p_holm verdict caveat "
    "holm_low holm_high"
)


class Tabulator:
    def __init__(self, outline: Outline, store: RunStore) -> None:
        self.outline, self.manifest = outline, outline.manifest
        self.records = store.read(outline.records, renew_index=True)
        if lost := set(outline.records) - self.records.keys():
            raise StudyError(
                f"{store.storage.url} lacks {len(lost)} of the study's results; run the study again"
            )
        self.groups: dict[str, list[ArmOutline]] = defaultdict(list)
        for arm in outline.arms:
            self.groups[arm.group].append(arm)
        self.finals = {
            name: self.records[name] for arm in outline.arms for fold in arm.records for name in fold.values()
        }
        self.split = compared_split(self.finals.values(), self.manifest.split)
        compared = [
            *self.finals,
            *(name for arm in outline.arms for fold in arm.at_baseline for name in fold.values()),
            *(name for labelled in outline.references.values() for name in labelled.values()),
        ]
        self.examples = read_examples(
            store, [self.records[name] for name in dict.fromkeys(compared)], self.split
        )
        groups = {group: self._group(group, arms) for group, arms in self.groups.items()}
        self.judge = Judge(
            groups, self.manifest.asked, self.examples, self.split, outline.modes, self.manifest.margin
        )

    def tables(self) -> Tables:
        arms = self.outline.arms
        epochs = [
            {"run_id": name, **epoch} for name, record in self.finals.items() for epoch in record.epochs
        ]
        verdicts = self.judge.rows()
        self._add_at_baseline(verdicts["gains"])
        return Tables(
            self._manifest(),
            runs=frame("runs", [row for arm in arms for row in self._runs(arm)]),
            trials=frame("trials", [row for arm in arms for row in self._trials(arm)]),
            epochs=frame("epochs", epochs).astype({"epoch": int}),
            **{table: frame(table, rows) for table, rows in verdicts.items()},
            examples=examples_table(self.examples, list(self.finals)),
            questions=frame("questions", list(self._questions())),
            cases=frame("cases", list(self._cases())),
        )

    def _runs(self, arm: ArmOutline) -> Iterator[Row]:
        for seed in arm.search_of:
            for fold, names in enumerate(arm.records):
                if seed in names:
                    place = {"fold": fold} if self.manifest.asked.folds else {}
                    yield place | self._run(arm, seed, self.records[names[seed]])

    def _run(self, arm: ArmOutline, seed: int, record: Record) -> Row:
        splits = dict.fromkeys(["dev", self.split])
        return {
            **record.model_dump(
                include={"status", "best_epoch", "seconds", "parameters", "device", "workers", "node"}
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
            **{f"info_{name}": value for name, value in record.info.items()},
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

    def _group(self, group: str, arms: Sequence[ArmOutline]) -> Group:
        rules = GroupRules(
            metric=arms[0].metric,
            searches=self.outline.compared_searches.get(group, {}),
            looks=self.outline.looks.get(group) or [len(self.manifest.seeds)],
            planned={arm.variant: len(arm.search_of) for arm in arms},
            example_sets={arm.variant: arm.example_sets.get(self.split, "") for arm in arms},
        )
        references = [
            replace(
                self._arm_runs(arms[0], [{0: name}]),
                variant=f"{label} (reference)" if label in rules.planned else label,
                planned=1,
            )
            for label, name in self.outline.references.get(group, {}).items()
        ]
        return Group(rules, [self._arm_runs(arm, arm.records) for arm in arms], references)

    def _arm_runs(self, arm: ArmOutline, record_ids: Sequence[Mapping[int, str]]) -> ArmRuns:
        folds = [{seed: self.records[name] for seed, name in fold.items()} for fold in record_ids]
        return ArmRuns(arm.variant, folds, len(arm.search_of), arm.example_sets.get(self.split, ""))

    def _add_at_baseline(self, gains: Sequence[Row]) -> None:
        """The same comparisons, with every variant at the baseline's tuned settings."""
        rows = {(row["group"], row["metric"], row["variant"]): row for row in gains}
        for group, (baseline, *others) in self.groups.items():
            if not any(fold for arm in others for fold in arm.at_baseline):
                continue
            arms = [
                self._arm_runs(baseline, baseline.records),
                *(self._arm_runs(a, a.at_baseline) for a in others),
            ]
            judge = replace(
                self.judge, groups={group: Group(self.judge.groups[group].rules, arms)}, asked=Asked()
            )
            for metric in self.judge.metrics(group):
                _, *borrowed = judge.gain_rows(group, judge.answers(group, metric))
                for row in borrowed:
                    shown = {f"{AT_BASELINE}{column}": row[column] for column in SHOWN_AT_BASELINE.split()}
                    rows[group, metric, row["variant"]].update(shown)

    def _questions(self) -> Iterator[Row]:
        for group, splits in self.outline.questions.items():
            for example, (name, text) in enumerate(splits.get(self.split, [])):
                yield {"group": group, "example": example, "id": name, "text": text}

    def _cases(self) -> Iterator[Row]:
        for arm in self.outline.arms:
            records = self._arm_runs(arm, arm.records).records
            for record in [each for each in records if each.cases.get(self.split)][:1]:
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
        modes = {name: self.judge.mode(name) for group in self.groups for name in self.judge.metrics(group)}
        if any(record.scores for record in self.finals.values()):
            notes += [
                f"No run gave {self.split} predictions and labels, so {name} under `scoring` has no score."
                for name in self.manifest.asked.scored
                if name not in modes
            ]
        costs = {
            *self.manifest.asked.costs,
            *(name for record in self.finals.values() for name in record.info),
        }
        more_is_cheaper = sorted(cost for cost in costs if self.judge.mode(cost) == "max")
        asked = self.manifest.asked.model_copy(update={"more_is_cheaper": more_is_cheaper})
        rules = {name: group.rules for name, group in self.judge.groups.items()}
        known = {
            "metric": next(iter(modes)),
            "modes": modes,
            "split": self.split,
            "rules": rules,
            "asked": asked,
        }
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
