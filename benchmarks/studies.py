"""Ablations with search, run by our command and by the Ray Tune script."""

import json
from collections.abc import Mapping
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from ruamel.yaml import YAML

import study
from benchmarks.baselines.tune_script import SCORES
from benchmarks.tasks import WIKIQA, prepared
from benchmarks.timing import ABLATIONS, Desk

Spec = dict[str, Any]


class Budget(NamedTuple):
    questions: int  # of WikiQA's 873 for training
    epochs: int
    trials: int  # for each variant
    seeds: int
    variants: int | None = None  # the first so many of each spec

    def __str__(self) -> str:
        return f"{self.questions} questions, {self.epochs} epochs, {self.trials} trials, {self.seeds} seeds"


QUICK = Budget(questions=8, epochs=1, trials=2, seeds=1, variants=1)


def shipped(name: str) -> Spec:
    return YAML(typ="safe").load(ABLATIONS / f"{name}.yaml")


def reduced(name: str, space: Spec, budget: Budget) -> Spec:
    """A shipped spec's variants of mmn-plus, with this search."""
    spec = shipped(name)
    swept = {str(value): {key: value} for key, values in spec.get("sweep", {}).items() for value in values}
    variants = {
        label: {key: value for key, value in values.items() if key != "description"}
        for label, values in spec.get("variants", swept).items()
    }
    return WIKIQA | {
        "model": "mmn-plus",
        "data.limit.train": budget.questions,
        "train.epochs": budget.epochs,
        "variants": dict(list(variants.items())[: budget.variants]),
        "seeds": budget.seeds,
        "search": {"trials": budget.trials, "space": space},
    }


def compare(
    scratch: Path,
    specs: Mapping[str, Spec],
    budget: Budget,
    their_specs: Mapping[str, Spec] | None = None,
) -> tuple[float, float, str]:
    """Our seconds and the script's, from command to results with nothing prepared, and notes."""
    prepared(scratch, WIKIQA)  # so that neither side downloads
    our_desk, their_desk = Desk(scratch), Desk(scratch)
    ours, theirs = our_desk.run("study.run", *(our_desk.write(*item) for item in specs.items())).seconds, 0.0
    our_maps, their_maps = list[float](), list[float]()
    for name, spec in specs.items():
        runs = study.load(our_desk.folder / "results" / name).runs
        our_maps += [runs.dev_map[runs.variant == variant].mean() for variant in spec["variants"]]
        theirs += their_desk.run(
            "benchmarks.baselines.tune_script", their_desk.write(name, (their_specs or specs)[name])
        ).seconds
        their_maps += json.loads((their_desk.folder / SCORES).read_text()).values()
    maps = f"mean dev MAP {fmean(our_maps):.3f} against {fmean(their_maps):.3f}"
    return ours, theirs, f"{maps}; {len(our_maps)} variants, {budget}"
