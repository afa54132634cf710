"""A planner's state as plain data, from which a study's tables are made."""

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.planner.plan import Arm
from study.planner.planner import Planner
from study.planner.spec_writer import overrides, relative, resolved_spec
from study.protocol import Description, Settings
from study.spec.dotted import overlaps
from study.spec.space import range_of
from study.store.manifest import Dimension, Manifest, SearchSummary
from study.store.outline import ArmOutline, Outline, TrialOutline
from study.support import provenance
from study.support.files import digest
from study.support.masking import masked, masked_text

if TYPE_CHECKING:
    from study.planner.search import ArmSearch


def outline_of(planner: Planner, notes: Sequence[str] = (), **origin: Any) -> Outline:
    """`origin` has the manifest's facts about this invocation, such as its command."""
    plan, spec = planner.plan, planner.plan.spec
    settings = {arm: _final_settings(planner, arm) for arm in plan.arms}
    descriptions = {arm: plan.program.trainable.describe(settings[arm]) for arm in plan.arms}
    notes = [*(note for each in descriptions.values() for note in each.notes), *notes]
    notes += (
        f"No trial of {arm.label} completed, so it has no final runs."
        for arm, runs in planner.finals.items()
        if not runs
    )
    trials = [trial.record.id for search in planner.distinct_searches for trial in search.journal.values()]
    return Outline(
        manifest=_manifest(planner, notes, origin),
        modes=spec.modes | {arm.metric.name: arm.metric.mode for arm in plan.arms if arm.metric},
        arms=[_arm(planner, arm, settings[arm], descriptions[arm]) for arm in plan.arms],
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
        records=[*(record.id for record in planner.records.values()), *trials],
    )


def _final_settings(planner: Planner, arm: Arm) -> Settings:
    runs = planner.finals.get(arm)
    return (runs[0].configuration if runs else planner.plan.untuned[arm]).settings


def _shown(planner: Planner, settings: Settings) -> Settings:
    return masked(relative(settings, planner.plan.document.folder))


def _arm(planner: Planner, arm: Arm, settings: Settings, description: Description) -> ArmOutline:
    assert arm.metric
    search = _own_searches(planner).get(arm)
    return ArmOutline(
        group=arm.group,
        variant=arm.variant,
        metric=arm.metric.name,
        settings=_shown(planner, settings),
        records={
            run.seed: planner.records[run.id].id
            for run in planner.finals.get(arm, [])
            if run.id in planner.records
        },
        trials=[
            TrialOutline(record=trial.record.id, settings=_searched(planner, arm, trial.point))
            for trial in (search.trials if search else [])
        ],
        example_sets={split: digest([*examples]) for split, examples in description.examples.items()},
    )


def _questions(description: Description, split: str, show_text: bool) -> dict[str, list[tuple[str, str]]]:
    """Dev's are among them because variants are compared there if no run gives a test score."""
    return {
        name: [(example, text if show_text else "") for example, text in examples]
        for name, examples in description.examples.items()
        if name in ("dev", split)
    }


def _own_searches(planner: Planner) -> dict[Arm, "ArmSearch"]:
    """A shared search is shown once, under its group's baseline."""
    options, groups = planner.plan.spec.search, planner.plan.groups
    if options and options.shared:
        return {arm: search for arm, search in planner.searches.items() if arm is groups[arm.group][0]}
    return planner.searches


def _searched(planner: Planner, arm: Arm, point: Settings) -> Settings:
    """A trial's values, less those that its other values left without effect."""
    settings = arm.resolve(point)
    used = [key for key in point if any(overlaps(key, known) for known in settings)]
    return _shown(planner, {key: settings.get(key, point[key]) for key in used})


def _search_summary(planner: Planner, arm: Arm, search: "ArmSearch") -> SearchSummary:
    trials, winner = search.trials, search.winner
    point = (winner or trials[0]).point
    ranges = {key: range_of(key, dimension, point) for key, dimension in arm.space.items()}
    return SearchSummary(
        group=arm.group,
        variant=arm.variant,
        budget=search.budget,
        shared=search.options.shared,
        winner=next((number for number, trial in enumerate(trials) if trial is winner), None),
        best=_searched(planner, arm, winner.point) if winner else {},
        space={
            key: Dimension(kind=each.kind, values=masked(list(each.values), key))
            for key, each in ranges.items()
        },
        importance=search.importance(),
    )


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
    searches = _own_searches(planner).items()
    return Manifest.model_validate(
        {
            **spec.model_dump(include={"name", "margin", "seeds", "show_text", "split"}),
            "description": masked_text(spec.description),
            "descriptions": {name: masked_text(text) for name, text in plan.descriptions.items()},
            "group_descriptions": {name: masked_text(text) for name, text in plan.group_descriptions.items()},
            "sweep": masked(spec.sweep),
            "metric": "",  # the metrics are known only from the results
            "modes": {},
            "groups": list(plan.groups),
            "variants": {arm.variant: _shown(planner, overrides(plan, arm)) for arm in plan.arms},
            "planned": len(plan.untuned) * len(spec.seeds),
            "finished": planner.is_over,
            "searches": [_search_summary(planner, arm, search) for arm, search in searches if search.journal],
            "paper": spec.paper.scores if spec.paper else {},
            "paper_source": spec.paper.source if spec.paper else "",
            "notes": list(dict.fromkeys(notes)),
            "spec": provenance.without_absolute_paths(resolved_spec(plan, plan.document.folder)),
            "fingerprints": _fingerprints(planner),
            "reports": os.path.relpath(Path(spec.reports).expanduser()),
            **origin,
        }
    )
