"""Specs that a study writes: its own, resolved, and one with the settings that its search found."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from study.planner.plan import TIMEOUT, Arm, Plan
from study.planner.planner import Planner
from study.protocol import Entry, Location, Settings
from study.spec import yaml_text
from study.spec.dotted import nest, overlaps
from study.spec.reader import settings_of
from study.spec.schema import DESCRIPTION
from study.support.masking import masked


def relative(settings: Settings, folder: Path | None) -> Settings:
    """Plain values, with paths as seen from `folder`; absolute without one."""

    def plain(value: Any) -> Any:
        if not isinstance(value, Location | Entry):
            return value
        return os.path.relpath(value, folder) if folder and value.startswith("/") else str(value)

    return {key: plain(value) for key, value in settings.items()}


def shown(plan: Plan, settings: Settings) -> Settings:
    """As tables and reports may hold them."""
    return masked(relative(settings, plan.document.folder))


def overrides(plan: Plan, arm: Arm, level: int = -1) -> Settings:
    """What an arm's variant (or with level 0, its group) sets, with paths resolved."""
    resolved = plan.untuned[arm].settings
    return {
        key: resolved[key] if isinstance(resolved.get(key), Location | Entry) else value
        for key, value in arm.own[level].values.items()
    }


def written_specs(planner: Planner, folder: Path | None) -> dict[str, str]:
    """The specs of a study's folder, by file name."""
    plan = planner.plan
    specs = {"spec.yaml": resolved_spec(plan, folder)}
    for number, (group, arms) in enumerate(plan.groups.items() if plan.spec.search else []):
        if tuned := {
            arm: winners[planner.finals.best_repeat(arm, planner.records)].settings
            for arm in arms
            if (winners := planner.finals.configurations.get(arm))
        }:
            name = f"best-{file_name(group)}.yaml" if group else "best.yaml"
            specs[f"best-{number}.yaml" if name in specs else name] = best_spec(plan, tuned, folder)
    return specs


def resolved_spec(plan: Plan, folder: Path | None) -> str:
    """One file, with the defaults that all arms share spelt out, unless tuning may move them."""
    written = {key: value for layer in plan.arms[0].base for key, value in layer.values.items()}
    base = {} if plan.spec.search else _shared([each.settings for each in plan.untuned.values()])
    for key, value in written.items():
        users = [
            each.settings[key]
            for arm, each in plan.untuned.items()
            if key in each.settings and not arm.sets(key)
        ]
        if users or (key.endswith(".name") and not plan.spec.is_own_code):
            base[key] = users[0] if users else value
    baselines = {group: arms[0] for group, arms in plan.groups.items() if group}
    labelled = {
        "variants": {
            arm.variant: _described(plan.descriptions, arm.variant) | relative(overrides(plan, arm), folder)
            for arm in plan.groups[plan.arms[0].group]
        },
        "across": {
            group: _described(plan.group_descriptions, group)
            | relative(overrides(plan, arm, 0), folder)
            | _own_metric(plan, arm)
            for group, arm in baselines.items()
        },
    }
    if plan.spec.components:
        labelled["components"] = {name: _removal(plan, name, folder) for name in plan.spec.components}
    if plan.spec.sweep or not plan.spec.variants:
        del labelled["variants"]
    return _dump(plan, folder, base, {key: value for key, value in labelled.items() if value})


def _removal(plan: Plan, component: str, folder: Path | None) -> Settings:
    """What takes a component out, as the first variant without it has resolved it."""
    written = plan.spec.components[component]
    resolved = next(
        (overrides(plan, arm) for arm in plan.arms if component in plan.spec.cells[arm.variant]), {}
    )
    return relative({key: resolved.get(key, value) for key, value in settings_of(written).items()}, folder)


def best_spec(plan: Plan, tuned: Mapping[Arm, Settings], folder: Path | None) -> str:
    """One group's arms with the settings of their best winners."""
    first = next(iter(tuned))
    distinct = {repr(sorted(settings.items())): arm for arm, settings in reversed([*tuned.items()])}
    # A function's params must all be declared; in the zoo, one variant's key may be unknown to another.
    base = _declared(tuned) if plan.spec.is_own_code else _shared(list(tuned.values()))
    variants = {
        arm.variant: _described(plan.descriptions, arm.variant)
        | relative(
            {key: value for key, value in settings.items() if (key, value) not in base.items()}, folder
        )
        for arm, settings in tuned.items()
        if arm in distinct.values()
    }
    name = "-".join(filter(None, [plan.spec.name[:50], file_name(first.group), "best"]))
    changes = {"name": name, "variants": variants, **_own_metric(plan, first)}
    if plan.spec.compare:
        changes["compare"] = [pair for pair in plan.spec.compare if variants.keys() >= set(pair)]
    if plan.budgets[first.group].counts_luck:
        changes["description"] = "At fixed, tuned settings: its verdicts leave out the luck of the search."
    return _dump(
        plan, folder, base, changes, without=("search", "sweep", "across", "components", "design", "overall")
    )


def _declared(tuned: Mapping[Arm, Settings]) -> Settings:
    """The first arm's settings, as a base for all. A mapping whose keys differ between arms is left empty."""
    key_sets = [set(settings) for settings in tuned.values()]
    partial = set.union(*key_sets) - set.intersection(*key_sets)
    first, uneven = next(iter(tuned.values())), {key.rpartition(".")[0] for key in partial} - {"params"}
    outermost = {key for key in uneven if not any(key.startswith(f"{outer}.") for outer in uneven)}
    kept = {
        key: value for key, value in first.items() if not any(overlaps(key, outer) for outer in outermost)
    }
    return kept | {key: {} for key in sorted(outermost)}


def file_name(label: str) -> str:
    return "".join(letter if letter.isalnum() or letter in "+-" else "_" for letter in label)[:40]


def _shared(settings: Sequence[Settings]) -> Settings:
    return {
        key: value
        for key, value in settings[0].items()
        if all(key in s and s[key] == value for s in settings)
    }


def _described(descriptions: Mapping[str, str], label: str) -> dict[str, str]:
    return {DESCRIPTION: descriptions[label]} if label in descriptions else {}


def _own_metric(plan: Plan, arm: Arm) -> dict[str, Any]:
    return {"metric": arm.metric.model_dump()} if arm.metric and arm.metric != plan.spec.metric else {}


def _dump(
    plan: Plan, folder: Path | None, base: Settings, changes: dict[str, Any], without: Sequence[str] = ()
) -> str:
    spec, program, timeout = plan.spec, plan.program, plan.arms[0].timeout
    keys: dict[str, Any] = spec.model_dump(exclude_unset=True, exclude=set(without))
    if "seeds" in keys or not spec.search:  # with a search, the default depends on its repeats
        keys["seeds"] = spec.written_seeds
    if spec.trainable and program.entry:
        keys |= relative({"trainable": program.entry}, folder)
    if spec.command or spec.workdir:
        keys |= relative({"workdir": Location(program.project.folder)}, folder)
    if spec.preload:
        keys["preload"] = list(
            relative(dict(zip(spec.preload, program.preload, strict=True)), folder).values()
        )
    if spec.scoring:
        keys["scoring"] = relative(dict(program.scoring), folder)
    if spec.inputs:
        source = plan.document.source("inputs").folder
        keys["inputs"] = relative(
            {name: Location.of(path, source) for name, path in spec.inputs.items()}, folder
        )
    for key in ("storage", "reports"):
        if key in keys and "://" not in keys[key]:
            keys[key] = os.path.relpath(Path(keys[key]).expanduser())
    settings = nest(relative(base, folder) | ({TIMEOUT: timeout} if timeout else {}))
    return yaml_text.dump(masked({"name": spec.name, **settings, **keys, **changes}))
