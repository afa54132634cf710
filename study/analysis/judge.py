"""A study's verdicts from its runs. The tables, another baseline and the adding of seeds all come from here."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from study.analysis.scores import ArmRuns, compared_metrics
from study.protocol import Mode
from study.spec.direction import usual_mode
from study.stats import Looks
from study.stats.answers import Answers, Questions, Rules, overall
from study.store.manifest import OVERALL, RELATIVE, Asked, GroupRules

Row = dict[str, Any]


@dataclass(frozen=True)
class Group:
    rules: GroupRules
    arms: Sequence[ArmRuns]  # the first is the baseline
    references: Sequence[ArmRuns] = ()


@dataclass(frozen=True)
class Judge:
    groups: Mapping[str, Group]
    asked: Asked
    examples: Mapping[str, Mapping[str, np.ndarray]]  # by record, then metric
    split: str
    modes: Mapping[str, Mode | None]  # those that are given
    margin: float | None

    def metrics(self, group: str) -> list[str]:
        """The one that the group is judged by comes first."""
        records = [record for arm in self.groups[group].arms for record in arm.records]
        return compared_metrics(records, self.split, [self.groups[group].rules.metric])

    def mode(self, metric: str) -> Mode | None:
        return self.modes.get(metric) or usual_mode(metric)

    def answers(self, name: str, metric: str) -> Answers:
        group, asked = self.groups[name], self.asked
        variants = [arm.scores(self.examples, self.split, metric) for arm in group.arms]
        references = [
            replace(each.scores(self.examples, self.split, metric), reference=True)
            for each in group.references
        ]
        margin = self.margin if metric == group.rules.metric else None
        return Answers(
            Questions(asked.compare, asked.design, list(asked.components), asked.cells),
            [*variants, *(reference for reference in references if reference.finished)],
            Rules(self.mode(metric), margin, group.rules.searches, Looks(tuple(group.rules.looks))),
        )

    def overall(self, metric: str) -> Answers:
        is_relative = metric == RELATIVE
        found = {
            group: self.answers(group, self.metrics(group)[0] if is_relative else metric)
            for group in self.groups
        }
        return overall(found, is_relative)

    def overall_metrics(self) -> list[str]:
        """Those that all groups report. Where they are judged by different ones, a relative score leads."""
        if not self.asked.overall:
            return []
        first, *others = reported = [self.metrics(group) for group in self.groups]
        common = [metric for metric in first if all(metric in metrics for metrics in others)]
        leading = {metrics[0] for metrics in reported}
        return [RELATIVE, *common] if len(leading) > 1 and all(map(self.mode, leading)) else common

    def wanting_seeds(self, seeds: int) -> dict[str, set[str]]:
        """By group, the variants whose verdicts on its leading metric are open after so many seeds."""
        everywhere = {
            name
            for metric in self.overall_metrics()[:1]
            for name in self.overall(metric).wanting_seeds(seeds)
        }
        return {
            group: everywhere | self.answers(group, self.metrics(group)[0]).wanting_seeds(seeds)
            for group in self.groups
        }

    def rows(self) -> dict[str, list[Row]]:
        """By table."""
        rows: dict[str, list[Row]] = {"gains": [], "comparisons": [], "effects": [], "overall": []}
        for group in self.groups:
            for metric in self.metrics(group):
                answers, key = self.answers(group, metric), {"group": group, "metric": metric}
                rows["gains"] += [key | row for row in self.gain_rows(group, answers)]
                rows["comparisons"] += [
                    key | test.row | {"baseline": test.baseline.name} for test in answers.comparisons
                ]
                rows["effects"] += [key | row for row in answers.effect_rows()]
        for metric in self.overall_metrics():
            answers = self.overall(metric)
            rows["overall"] += [
                {"metric": metric, "baseline": test.baseline.name} | test.row for test in answers.pairs
            ]
            rows["effects"] += [{"group": OVERALL, "metric": metric} | row for row in answers.effect_rows()]
        return rows

    def gain_rows(self, group: str, answers: Answers) -> Iterator[Row]:
        statuses = {arm.variant: [record.status for record in arm.records] for arm in self.groups[group].arms}
        for row in answers.gain_rows():
            own = statuses.get(row["variant"], [])  # a reference has none
            yield row | {"failed": own.count("failed"), "diverged": own.count("diverged")}
