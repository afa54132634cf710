"""Which studies share a baseline, and one set of labels for those that do."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from study.store.tables import COLUMNS, Tables

Runs = frozenset[str]


def families(studies: Sequence[Tables]) -> list[list[Tables]]:
    """Group the studies whose baselines have the same runs, in the order given, and unify each group's labels."""
    baselines = [
        {(study.manifest.split, runs) for runs in _baselines(study).values() if runs} for study in studies
    ]
    linked: list[list[int]] = []
    for index, own in enumerate(baselines):
        met = [family for family in linked if any(own & baselines[other] for other in family)]
        linked = [family for family in linked if family not in met]
        linked.append(sorted([index, *(other for family in met for other in family)]))
    return [_relabelled([studies[index] for index in family]) for family in sorted(linked)]


def _runs(study: Tables) -> dict[tuple[str, str], Runs]:
    found: dict[tuple[str, str], set[str]] = {}
    for group, variant, run_id in zip(
        study.runs["group"], study.runs["variant"], study.runs["run_id"], strict=True
    ):
        found.setdefault((group, variant), set()).add(run_id)
    return {key: frozenset(ids) for key, ids in found.items()}


def _baselines(study: Tables) -> dict[str, Runs]:
    runs, baseline = _runs(study), next(iter(study.manifest.variants))
    return {group: runs.get((group, baseline), frozenset()) for group in study.manifest.groups}


def _relabelled(family: list[Tables]) -> list[Tables]:
    """The same runs get the same label, and different runs never do."""
    first, baseline = family[0], next(iter(family[0].manifest.variants))
    baselines, runs, names, result = (
        _baselines(first),
        _runs(first),
        {*first.manifest.variants, *first.gains["variant"]},
        [first],
    )
    for study in family[1:]:
        groups: dict[str, str] = {}
        for group, ids in _baselines(study).items():
            same = [
                label
                for label, known in baselines.items()
                if ids and known == ids and label not in groups.values()
            ]
            groups[group] = (
                group if group in same else same[0] if same else _unused(group, set(baselines), study)
            )
            baselines[groups[group]] = ids

        own, variants = _runs(study), {next(iter(study.manifest.variants)): baseline}
        for variant in list(study.manifest.variants)[1:]:
            keys = [(group, label) for group, label in groups.items() if (label, variant) in runs]
            repeated = keys and all(
                runs[label, variant] == own.get((group, variant)) for group, label in keys
            )
            variants[variant] = (
                variant if repeated and variant != baseline else _unused(variant, names, study)
            )
            names.add(variants[variant])
        result.append(_renamed(study, groups, variants))
        runs = _runs(result[-1]) | runs
    return result


def _unused(label: str, taken: set[str], study: Tables) -> str:
    while label in taken:
        label = f"{label} ({study.manifest.name})" if label else study.manifest.name
    return label


def _renamed(study: Tables, groups: dict[str, str], variants: dict[str, str]) -> Tables:
    def rename(table: pd.DataFrame) -> pd.DataFrame:
        labels = {"group": groups, "variant": variants, "baseline": variants}
        renamed = {key: table[key].replace(labels[key]) for key in labels if key in table}
        return table.assign(**renamed) if renamed else table

    manifest = study.manifest
    searches = [
        search.model_copy(update={"group": groups[search.group], "variant": variants[search.variant]})
        for search in manifest.searches
    ]
    update = {
        "groups": list(groups.values()),
        "variants": {variants[name]: overrides for name, overrides in manifest.variants.items()},
        "descriptions": {variants[name]: text for name, text in manifest.descriptions.items()},
        "group_descriptions": {groups[name]: text for name, text in manifest.group_descriptions.items()},
        "paper": {variants.get(label, label): scores for label, scores in manifest.paper.items()},
        "searches": searches,
    }
    tables = {name: rename(getattr(study, name)) for name in COLUMNS}
    return replace(study, manifest=manifest.model_copy(update=update), **tables)
