"""A planner's state as plain data, from which a study's tables are made."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from study.planner.plan import Arm
from study.planner.planner import Planner
from study.planner.search_outline import search_summaries, trial_outlines
from study.planner.spec_writer import overrides, resolved_spec, shown
from study.protocol import Description, Settings
from study.store.manifest import Manifest
from study.store.outline import ArmOutline, Outline, example_set
from study.support import provenance
from study.support.masking import masked, masked_text
from study.trainables.runs import Run


def outline_of(planner: Planner, notes: Sequence[str] = (), **origin: Any) -> Outline:
    """`origin` has the manifest's facts about this invocation, such as its command."""
    plan, spec = planner.plan, planner.plan.spec
    describe = plan.program.trainable.describe
    descriptions = {arm: describe(_final_settings(planner, arm)[0]) for arm in plan.arms}
    notes = [*(note for each in descriptions.values() for note in each.notes), *notes, *_notes(planner)]
    trials = [trial for search in planner.searches for trial in search.known.values() if trial.status]
    return Outline(
        manifest=_manifest(planner, notes, origin),
        modes=plan.modes,
        arms=[_arm(planner, arm, descriptions[arm]) for arm in plan.arms],
        compared_searches={group: planner.finals.compared_searches(group) for group in plan.groups},
        looks=planner.looks,
        references={
            group: {
                label: planner.records[run.id].id for label, run in runs.items() if run.id in planner.records
            }
            for group, runs in plan.references.items()
        },
        questions={
            group: _questions(descriptions[arms[0]], spec.split, spec.show_text)
            for group, arms in plan.groups.items()
        },
        records=[
            *(record.id for record in planner.records.values()),
            *(record.id for trial in trials for record in trial.records.values()),
        ],
    )


def _final_settings(planner: Planner, arm: Arm) -> list[Settings]:
    """For each search."""
    return [each.settings for each in planner.finals.configurations.get(arm) or [planner.plan.untuned[arm]]]


def _arm(planner: Planner, arm: Arm, description: Description) -> ArmOutline:
    assert arm.metric
    runs, repeat_of = planner.finals.runs.get(arm, []), planner.plan.budgets[arm.group].repeat_of

    def ids(runs: Sequence[Run]) -> list[dict[int, str]]:
        return [{seed: record.id for seed, record in fold.items()} for fold in planner.records_by_fold(runs)]

    return ArmOutline(
        group=arm.group,
        variant=arm.variant,
        metric=arm.metric.name,
        settings=[shown(planner.plan, settings) for settings in _final_settings(planner, arm)],
        search_of={run.seed: repeat_of[run.seed] for run in runs},
        records=ids(runs),
        at_baseline=ids(planner.finals.at_baseline.get(arm, [])),
        trials=trial_outlines(planner, arm),
        example_sets={split: example_set(examples) for split, examples in description.examples.items()},
    )


def _notes(planner: Planner) -> Iterator[str]:
    yield from (budget.shortfall for budget in planner.plan.budgets.values() if budget.shortfall)
    if planner.tuning and planner.tuning.cut_to:
        yield f"search.minutes ended each search after trial {planner.tuning.cut_to}. Raise it to go on."
    if planner.tuning and planner.plan.spec.folds:
        yield "Each search tuned on one fold, whose dev data other folds may test on, so scores may be optimistic."
    for arm, runs in planner.finals.runs.items():
        if not runs:
            yield f"No trial of {arm.label} completed, so it has no final runs."


def _questions(description: Description, split: str, show_text: bool) -> dict[str, list[tuple[str, str]]]:
    """Dev's are among them because variants are compared there if no run gives a test score."""
    return {
        name: [(example, text if show_text else "") for example, text in examples]
        for name, examples in description.examples.items()
        if name in ("dev", split)
    }


def _fingerprints(planner: Planner) -> dict[str, list[str]]:
    found: dict[str, set[str]] = defaultdict(set)
    for configuration in planner.plan.untuned.values():
        code = {f"the code of {name}": value for name, value in configuration.code.items()}
        inputs = {name: value for name, value in configuration.key.items() if name.startswith("input ")}
        for name, value in {
            **planner.plan.program.trainable.identify(configuration.settings),
            **code,
            **inputs,
        }.items():
            found[name].add(value)
    return {name: sorted(values) for name, values in found.items()}


def _manifest(planner: Planner, notes: Sequence[str], origin: dict[str, Any]) -> Manifest:
    plan, spec = planner.plan, planner.plan.spec
    return Manifest.model_validate(
        {
            **spec.model_dump(include={"name", "margin", "show_text", "split"}),
            "description": masked_text(spec.description),
            "descriptions": {name: masked_text(text) for name, text in plan.descriptions.items()},
            "group_descriptions": {name: masked_text(text) for name, text in plan.group_descriptions.items()},
            "asked": plan.asked,
            "sweep": masked(spec.sweep),
            "metric": "",  # the metrics are known only from the results
            "modes": {},
            "groups": list(plan.groups),
            "variants": {arm.variant: shown(plan, overrides(plan, arm)) for arm in plan.arms},
            "seeds": max((budget.seeds for budget in plan.budgets.values()), key=len),
            "looks": next(iter(planner.looks.values()), []),
            "planned": planner.finals.planned,
            "finished": planner.is_over,
            "searches": search_summaries(planner),
            "paper": spec.paper.scores if spec.paper else {},
            "paper_source": spec.paper.source if spec.paper else "",
            "notes": list(dict.fromkeys(notes)),
            "spec": provenance.without_absolute_paths(resolved_spec(plan, plan.document.folder)),
            "fingerprints": _fingerprints(planner),
            "reports": os.path.relpath(Path(spec.reports).expanduser()),
            **origin,
        }
    )
