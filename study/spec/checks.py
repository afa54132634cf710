"""Mistakes that no single setting shows: keys in the wrong place, and overrides that nothing would see."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from itertools import product
from typing import TYPE_CHECKING

from study.errors import StudyError, suggest
from study.protocol import Layer
from study.spec.dotted import overlaps
from study.spec.reader import COMMAND_LINE, SECTIONS, Document

if TYPE_CHECKING:
    from study.spec.plan import Arm


def check_keys(
    document: Document, groups: Collection[Layer], variants: Collection[Layer], is_function: bool
) -> None:
    spec = document.spec
    searched = Layer(dict(spec.search.space if spec.search else {}), origin=document.source("search").origin)
    sections = ["params"] if spec.trainable else [section for section in SECTIONS if section != "params"]
    for layer in [*document.layers, *groups, *variants, searched]:
        for key in layer.values:
            section = key.partition(".")[0]
            if section in sections or key == "train.timeout" or (section == "metric" and layer in groups):
                continue
            if section in SECTIONS:
                fix = (
                    "a `trainable:` takes only `params`"
                    if spec.trainable
                    else "needs a `trainable:` to take them"
                )
            else:
                fix = (
                    f"is not a setting; settings start with {', '.join(sections)}, as in {sections[-1]}.{key}"
                )
            raise StudyError(f"{layer.origin}: {key}: {fix}")
    for group, variant in product(groups, variants):
        for key, other in product(variant.values, group.values):
            if overlaps(key, other):
                raise StudyError(
                    f"{variant.origin}: {key}: is also set by {group.origin}; keep it in one of them"
                )
    if is_function:
        *files, typed = document.layers
        everywhere = [searched, *variants] if spec.sweep else [searched]
        _check_declared(files, [typed, *groups, *variants, searched], everywhere)


def _check_declared(files: Sequence[Layer], changes: Sequence[Layer], everywhere: Sequence[Layer]) -> None:
    """A function would ignore a misspelt parameter, and its variant would pass for one without effect."""
    declared = {"train.timeout", "metric", *(key for layer in files for key in layer.values)}
    exempt = {id(layer) for layer in everywhere}  # every run gets these, so they need no default
    for layer in changes:
        for key in layer.values:
            if any(overlaps(key, known) for known in declared):
                continue
            if id(layer) not in exempt or get_close_matches(key, declared, cutoff=0.9):
                params = [known for known in declared if known.startswith("params.")]
                fix = f"{suggest(key, params)} " if params else ""
                raise StudyError(
                    f"{layer.origin}: {key}: is not under `params`; {fix}(a new one needs a default there)"
                )


def check_overrides_matter(document: Document, arms: Sequence["Arm"]) -> None:
    for key in document.layers[-1].values:
        if all(arm.sets(key) or key in arm.space for arm in arms):
            searched = any(key in arm.space for arm in arms)
            fix = (
                f"add search.space.{key}=null to fix it" if searched else "change it under variants or across"
            )
            raise StudyError(f"{COMMAND_LINE}: {key}: every run would replace this value; {fix}")
