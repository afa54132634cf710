"""Adding seeds to a group, look by look, where a verdict is still open."""

from typing import TYPE_CHECKING

import numpy as np

from study.analysis.scores import compared_metrics, compared_split, variant_scores
from study.planner.plan import Arm
from study.spec.direction import usual_mode
from study.stats import Looks, VariantScores, open_verdicts
from study.store.outline import example_set
from study.trainables.runs import Run

if TYPE_CHECKING:
    from study.planner.planner import Planner


class SeedAdder:
    """Every look waits for all of the group's runs, so a resumed study makes the same decisions."""

    def __init__(self, planner: "Planner", group: str) -> None:
        self.planner, self.group, self.arms = planner, group, planner.plan.groups[group]
        budget = planner.plan.budgets[group]
        self.looks = Looks.between(budget.first_seeds, len(budget.seeds))
        self._following = list(self.looks.counts[1:])
        self._open = list(self.arms[1:])
        self._examples: dict[str, dict[str, np.ndarray]] = {}  # by record, then metric

    def more_runs(self) -> list[Run]:
        """The runs up to the next look, once those of this one are settled."""
        finals, records = self.planner.finals, self.planner.records
        if not (self._open and self._following) or any(arm not in finals.runs for arm in self.arms):
            return []
        if any(run.id not in records for arm in self.arms for run in finals.runs[arm]):
            return []
        hopeful = self._open_verdicts()
        self._open = [arm for arm in self._open if arm.variant in hopeful]
        seeds = self._following.pop(0)
        return [run for arm in [self.arms[0], *self._open] if self._open for run in finals.extend(arm, seeds)]

    def _open_verdicts(self) -> list[str]:
        planner, spec, own = self.planner, self.planner.plan.spec, self.arms[0].metric
        assert own
        records = [
            record for arm in self.arms for record in planner.records_of(planner.finals.runs[arm]).values()
        ]
        split = compared_split(records, spec.split)
        metric = compared_metrics(records, split, [own.name])[0]
        unread = [record for record in records if record.id not in self._examples]
        self._examples |= planner.results.examples(unread, split)
        scores = [self._scores(arm, split, metric) for arm in self.arms]
        margin = spec.margin if metric == own.name else None
        mode = own.mode if metric == own.name else spec.modes.get(metric) or usual_mode(metric)
        return open_verdicts(scores, mode, margin, planner.finals.compared_searches(self.group), self.looks)

    def _scores(self, arm: Arm, split: str, metric: str) -> VariantScores:
        runs = self.planner.finals.runs[arm]
        description = arm.program.trainable.describe(runs[0].configuration.settings) if runs else None
        examples = example_set(description.examples.get(split, [])) if description else ""
        records = self.planner.records_of(runs)
        return variant_scores(arm.variant, records, self._examples, split, metric, examples, len(runs))
