"""A spec's variants and groups as layers of settings, whether it lists them, sweeps them or names components."""

import json
import math
from collections.abc import Collection, Mapping
from itertools import combinations, product

from study.errors import SettingError, StudyError, suggest
from study.protocol import Layer, Settings
from study.spec.dotted import overlaps
from study.spec.reader import Document, blame, settings_of
from study.spec.schema import DESCRIPTION, MAX_RUNS, Spec, descriptions_of
from study.store.manifest import OVERALL


def groups_of(document: Document) -> dict[str, Layer]:
    return labelled(document, "across", "group") or {"": Layer({})}


def variants_of(document: Document) -> dict[str, Layer]:
    spec = document.spec
    with blame(document.source("components").origin):
        _check_size(document, len(spec.variants or spec.cells) or math.prod(map(len, spec.sweep.values())))
    if spec.components:
        variants = _from_components(document)
    elif spec.sweep:
        variants = _from_sweep(document)
    else:
        variants = labelled(document, "variants", "variant") or {"base": Layer({})}
    with blame(document.source("compare").origin):
        _check_pairs(spec, variants)
    with blame(document.source("overall").origin):
        _check_overall(spec, variants)
    return variants


def variant_descriptions(spec: Spec) -> dict[str, str]:
    """A variant that is about one component is described by it."""
    parts = descriptions_of(spec.components)
    if spec.design == "add-one-in":
        return {f"only {name}": f"with only {text}" for name, text in parts.items()}
    lacking_one = {f"no {name}": f"without {text}" for name, text in parts.items()}
    return descriptions_of(spec.variants) | {
        label: text for label, text in lacking_one.items() if label in spec.cells
    }


def sweep_points(spec: Spec) -> list[Settings]:
    return [dict(zip(spec.sweep, values, strict=True)) for values in product(*spec.sweep.values())]


def labelled(document: Document, section: str, kind: str) -> dict[str, Layer]:
    layers = {}
    for label, values in getattr(document.spec, section).items():
        source = document.source(f"{section}.{label}")
        with blame(origin := f"{source.origin}, {kind} {label}"):
            overrides = {key: value for key, value in values.items() if key != DESCRIPTION}
            layers[label] = Layer(settings_of(overrides), source.folder, origin)
    return layers


def _check_size(document: Document, variants: int) -> None:
    spec = document.spec
    trials = (spec.search.trials or 0) * spec.search.trial_seeds if spec.search else 0
    runs = variants * max(len(spec.across), 1) * (len(spec.seeds) * (spec.folds or 1) + trials)
    if runs > MAX_RUNS:
        raise StudyError(
            f"{document.source('sweep').origin}: the study has {runs:,} runs, and the limit is {MAX_RUNS:,}"
        )


def _from_sweep(document: Document) -> dict[str, Layer]:
    source, variants = document.source("sweep"), {}
    for point in sweep_points(document.spec):
        label = ", ".join(f"{key}={v if isinstance(v, str) else json.dumps(v)}" for key, v in point.items())
        if label in variants:
            raise StudyError(f"{source.origin}: sweep: lists {label} twice")
        with blame(origin := f"{source.origin}, sweep"):
            variants[label] = Layer(settings_of(point), source.folder, origin)
    return variants


def _from_components(document: Document) -> dict[str, Layer]:
    removals, variants = labelled(document, "components", "component"), {}
    for removal in removals.values():
        if not removal.values:
            raise StudyError(f"{removal.origin}: say how to take it out, as in {{params.attention: false}}")
    for label, lacking in document.spec.cells.items():
        layers = [removals[name] for name in lacking]
        _check_separate({name: removals[name] for name in lacking})
        source = layers[0] if len(layers) == 1 else document.source("components")
        values = {key: value for layer in layers for key, value in layer.values.items()}
        variants[label] = Layer(values, source.folder, source.origin)
    return variants


def _check_separate(removals: Mapping[str, Layer]) -> None:
    for (name, one), (_, other) in combinations(removals.items(), 2):
        for key, same in product(other.values, one.values):
            if overlaps(key, same):
                raise StudyError(
                    f"{other.origin}: {key}: is also set by component {name}, so the two cannot be taken out "
                    "together; give each a setting of its own, or use `design: leave-one-out`"
                )


def _check_pairs(spec: Spec, variants: Collection[str]) -> None:
    for label in (label for pair in spec.compare for label in pair):
        if label not in variants:
            raise SettingError("compare", f"{label} is not a variant; {suggest(label, variants)}")
    if len({frozenset(pair) for pair in spec.compare if pair[0] != pair[1]}) < len(spec.compare):
        raise SettingError("compare", "lists a pair twice, or a variant against itself")


def _check_overall(spec: Spec, variants: Collection[str]) -> None:
    if spec.overall and (len(spec.across) < 2 or len(variants) < 2):
        raise SettingError("overall", "needs at least two variants, and two groups under `across`")
    if spec.overall and OVERALL in spec.across:
        raise SettingError(
            "overall", f"the name {OVERALL} is kept for all groups together; rename that group"
        )
