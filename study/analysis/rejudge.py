"""Verdicts from a study's tables alone, which needs neither its store nor its code."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import pandas as pd

from study.analysis.examples import examples_from
from study.analysis.judge import Group, Judge
from study.analysis.scores import ArmRuns
from study.errors import StudyError, suggest
from study.stats import delta
from study.store.manifest import GroupRules
from study.store.records import Record
from study.store.tables import Tables, frame

Row = dict[str, Any]


def against(tables: Tables, baseline: str) -> Tables:
    """The same runs, compared with another variant. The effects of components do not depend on a baseline."""
    variants = tables.manifest.variants
    if baseline not in variants:
        raise StudyError(f"{tables.manifest.name} has no variant {baseline}; {suggest(baseline, variants)}")
    if baseline == next(iter(variants)):
        return tables
    manifest = tables.manifest.model_copy(update={"variants": {baseline: variants[baseline], **variants}})
    return replace(rejudged(replace(tables, manifest=manifest)), effects=tables.effects)


def rejudged(tables: Tables) -> Tables:
    manifest = tables.manifest
    groups = {group: _group(tables, group) for group in manifest.groups}
    examples = {Record(run=run_id).id: own for run_id, own in examples_from(tables.examples).items()}
    rows = Judge(groups, manifest.asked, examples, manifest.split, manifest.modes, manifest.margin).rows()
    rows["gains"] += _references(tables.gains, rows["gains"])
    return replace(tables, **{table: frame(table, found) for table, found in rows.items()})


def _group(tables: Tables, group: str) -> Group:
    manifest, runs = tables.manifest, tables.runs[tables.runs["group"] == group]
    rules = manifest.rules.get(group) or _rules_of_release_0_1(tables, group)
    by_variant, prefix = dict(iter(runs.groupby("variant"))), f"{manifest.split}_"
    arms = []
    for variant in manifest.variants:
        folds: list[dict[int, Record]] = [{} for _ in range(manifest.asked.folds or 1)]
        for row in by_variant.get(variant, runs[:0]).to_dict("records"):
            means = {name: row[prefix + name] for name in manifest.modes if pd.notna(row.get(prefix + name))}
            record = Record(run=row["run_id"], status=row["status"], scores={manifest.split: means})
            folds[row.get("fold", 0)][row["seed"]] = record
        planned = rules.planned.get(variant, len(manifest.seeds))
        arms.append(
            ArmRuns(variant, folds, planned, rules.example_sets.get(variant, ""), bool(manifest.imported))
        )
    return Group(rules, arms)


def _rules_of_release_0_1(tables: Tables, group: str) -> GroupRules:
    """It tuned each variant once, and shows other examples than the baseline's only by not pairing them."""
    manifest, gains = tables.manifest, tables.gains[tables.gains["group"] == group]
    metric = next(iter(gains["metric"]), manifest.metric)
    is_tuned = any(search.group == group and not search.shared for search in manifest.searches)
    apart = gains[(gains["metric"] == metric) & gains["p"].notna() & gains["example_variance"].isna()]
    return GroupRules(
        metric=metric,
        searches=dict.fromkeys(manifest.seeds if is_tuned else [], 0),
        looks=[len(manifest.seeds)],
        example_sets={variant: variant for variant in apart["variant"]},
    )


def _references(before: pd.DataFrame, gains: list[Row]) -> Iterable[Row]:
    """The tables lack their values for each example, so they get a difference but no test."""
    baselines = {(row["group"], row["metric"]): row["mean"] for row in gains if row["verdict"] == "baseline"}
    kept = ["group", "variant", "metric", "mean", "seeds", "verdict", "failed", "diverged"]
    for row in before.loc[before["verdict"] == "reference", kept].to_dict("records"):
        diff = row["mean"] - baselines[row["group"], row["metric"]]
        yield row | {"diff": diff, "delta": delta(diff, row["mean"]), "pairs": 0, "caveat": ""}
