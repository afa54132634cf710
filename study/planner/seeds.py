"""Adding seeds, look by look, where a verdict is still open."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from study.analysis.judge import Group, Judge
from study.analysis.scores import ArmRuns, compared_split
from study.planner.plan import Arm
from study.stats import Looks
from study.store.manifest import GroupRules
from study.store.outline import example_set
from study.trainables.runs import Run

if TYPE_CHECKING:
    from study.planner.planner import Planner


class SeedAdder:
    """For one group, or for all that share an overall verdict.

    Every look waits for all of their runs, so a resumed study makes the same decisions.
    """

    def __init__(self, planner: Planner, groups: Sequence[str]) -> None:
        self.planner, self.groups = planner, groups
        self.arms = [arm for group in groups for arm in planner.plan.groups[group]]
        budget = planner.plan.budgets[groups[0]]
        self.looks = Looks.between(budget.first_seeds, len(budget.seeds))
        self._seeds, *self._following = self.looks.counts
        self._examples: dict[str, dict[str, np.ndarray]] = {}  # by record, then metric

    def more_runs(self) -> list[Run]:
        """The runs up to the next look, once those of this one are settled."""
        finals, records = self.planner.finals, self.planner.records
        if not self._following or any(arm not in finals.runs for arm in self.arms):
            return []
        if any(run.id not in records for arm in self.arms for run in finals.runs[arm]):
            return []
        wanting = self.judge().wanting_seeds(self._seeds)
        arms = [arm for arm in self.arms if arm.variant in wanting[arm.group]]
        self._seeds, *self._following = self._following if arms else [self._seeds]
        return [run for arm in arms for run in finals.extend(arm, self._seeds)]

    def judge(self) -> Judge:
        planner, plan = self.planner, self.planner.plan
        records = [planner.records[run.id] for arm in self.arms for run in planner.finals.runs[arm]]
        split = compared_split(records, plan.spec.split)
        unread = [record for record in records if record.id not in self._examples]
        self._examples |= planner.results.examples(unread, split)
        groups = {group: self._group(group, split) for group in self.groups}
        return Judge(groups, plan.asked, self._examples, split, plan.modes, plan.spec.margin)

    def _group(self, group: str, split: str) -> Group:
        arms, searches = self.planner.plan.groups[group], self.planner.finals.compared_searches(group)
        assert arms[0].metric
        rules = GroupRules(metric=arms[0].metric.name, searches=searches, looks=list(self.looks.counts))
        return Group(rules, [self._runs(arm, split) for arm in arms])

    def _runs(self, arm: Arm, split: str) -> ArmRuns:
        runs = self.planner.finals.runs[arm]
        description = arm.program.trainable.describe(runs[0].configuration.settings) if runs else None
        examples = example_set(description.examples.get(split, [])) if description else ""
        return ArmRuns(
            arm.variant, self.planner.records_by_fold(runs), len({run.seed for run in runs}), examples
        )
