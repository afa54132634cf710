"""Mistakes that no single setting shows: keys in the wrong place, and overrides that nothing would see."""

from collections.abc import Collection, Sequence
from difflib import get_close_matches
from itertools import product
from typing import TYPE_CHECKING

from study.errors import StudyError, suggest
from study.protocol import Layer
from study.spec.dotted import overlaps
from study.spec.reader import COMMAND_LINE, SECTIONS, Document
from study.trainables.command import Command
from study.trainables.function import Function
from study.trainables.program import Program

if TYPE_CHECKING:
    from study.planner.plan import Arm


def check_keys(
    document: Document, groups: Collection[Layer], variants: Collection[Layer], program: Program
) -> None:
    spec = document.spec
    searched = Layer(dict(spec.search.space if spec.search else {}), origin=document.source("search").origin)
    sections = ["params"] if spec.is_own_code else [section for section in SECTIONS if section != "params"]
    for layer in [*document.layers, *groups, *variants, searched]:
        for key in layer.values:
            section = key.partition(".")[0]
            if section in sections or key == "train.timeout" or (section == "metric" and layer in groups):
                continue
            if section in SECTIONS:
                fix = (
                    "a `trainable:` or `command:` takes only `params`"
                    if spec.is_own_code
                    else "needs a `trainable:` or `command:` to take them"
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
    trainable = program.trainable
    # A script's own parser refuses an unknown flag, but nothing checks the keys of a file.
    gets_a_file = isinstance(trainable, Command) and any(
        "{json}" in word for word in trainable.template.words
    )
    if isinstance(trainable, Function) or (gets_a_file and program.sources):
        _check_known(document, [document.layers[-1], *groups, *variants, searched], program)


def _check_known(document: Document, changes: Sequence[Layer], program: Program) -> None:
    """A function would ignore a misspelt parameter, and its variant would pass for one without effect."""
    declared = {key for layer in document.layers[:-1] for key in layer.values if key.startswith("params.")}
    undeclared = [
        (layer, key)
        for layer in changes
        for key in layer.values
        if key.startswith("params.") and not any(overlaps(key, known) for known in declared)
    ]
    if not (declared and undeclared):
        return
    named = program.parameter_names()
    for layer, key in undeclared:
        is_swept = key in document.spec.sweep and not get_close_matches(key, declared, cutoff=0.9)
        if not is_swept and key.rpartition(".")[2] not in named:
            raise StudyError(
                f"{layer.origin}: {key}: is neither under `params` nor named in the code; "
                f"{suggest(key, declared)} (or give it a default under `params`)"
            )


def check_overrides_matter(document: Document, arms: Sequence[Arm]) -> None:
    for key in document.layers[-1].values:
        if all(arm.sets(key) or key in arm.space for arm in arms):
            searched = any(key in arm.space for arm in arms)
            fix = (
                f"add search.space.{key}=null to fix it" if searched else "change it under variants or across"
            )
            raise StudyError(f"{COMMAND_LINE}: {key}: every run would replace this value; {fix}")
