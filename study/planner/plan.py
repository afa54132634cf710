"""From a document to its arms: one for each group and variant, with settings checked and resolved."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from study.errors import SettingError, StudyError, suggest
from study.planner.budget import Budget, budget_of
from study.planner.checks import check_keys, check_overrides_matter
from study.planner.spaces import narrow_spaces
from study.planner.variants import groups_of, sweep_points, variant_descriptions, variants_of
from study.protocol import Entry, Layer, Location, Mode, Settings
from study.spec.constraint import Constraint
from study.spec.dotted import flatten
from study.spec.reader import Document, blame, read
from study.spec.schema import Metric, Spec, descriptions_of
from study.spec.space import Space, grid
from study.store.manifest import Asked
from study.support.masking import masked_text
from study.trainables.command import Command
from study.trainables.program import Program
from study.trainables.project import Project
from study.trainables.runs import Configuration, Run
from study.trainables.sources import BUILT_IN

TIMEOUT = "train.timeout"  # like placement, it is no part of a run's id


@dataclass(frozen=True, eq=False)
class Arm:
    group: str
    variant: str
    base: Sequence[Layer]
    own: Sequence[Layer]  # the group's and the variant's
    program: Program
    metric: Metric | None
    timeout: float | None
    space: Space = field(default_factory=dict)  # what is searched for this arm
    space_folder: Path = Path()
    grid_limit: int = 0  # the most points of the space that are worth listing
    constraints: Sequence[Constraint] = ()  # on the points of the space
    starts: Sequence[Settings] = ()  # values to try first, each for some of the space's keys
    swept: Settings = field(default_factory=dict)  # its choices in a sweep

    @property
    def label(self) -> str:
        return f"{self.group} / {self.variant}" if self.group else self.variant

    def sets(self, key: str) -> bool:
        return any(key in layer.values for layer in self.own)

    def resolve(self, tuned: Settings | None = None) -> Settings:
        """Raises `SettingError`. A tuned name comes last, so that what the named thing lacks is dropped."""
        names = {key: value for key, value in (tuned or {}).items() if key.endswith(".name")}
        others = {key: value for key, value in (tuned or {}).items() if key not in names}
        searched = [Layer(flatten(values), self.space_folder) for values in (others, names) if values]
        return self.program.trainable.resolve(
            [*self.base, *_cleared(others | self.swept), *searched, *self.own]
        )

    def allows(self, point: Settings) -> bool:
        if not self.constraints:
            return True
        settings = self._untuned | flatten(point)
        return all(constraint.allows(settings) for constraint in self.constraints)

    @cached_property
    def grid(self) -> list[Settings] | None:
        """The allowed points of its space, unless they are too many."""
        points = grid(self.space, self.grid_limit)
        return points and list(filter(self.allows, points))

    @cached_property
    def _untuned(self) -> Settings:
        return self.resolve()

    def configure(self, tuned: Settings | None = None) -> Configuration:
        assert self.metric
        return self.program.configure(self.resolve(tuned), self.metric)

    def run(self, configuration: Configuration, seed: int) -> Run:
        fold = "" if configuration.fold is None else f", fold {configuration.fold}"
        return Run(configuration, seed, self.label, f"{self.label}, seed {seed}{fold}", self.timeout)


def _cleared(choices: Settings) -> list[Layer]:
    """A mapping that is a choice replaces the whole parameter. Elsewhere, mappings merge."""
    wholes = [key for key, value in choices.items() if key.startswith("params.") and isinstance(value, dict)]
    return [Layer(dict.fromkeys(wholes))] if wholes else []


@dataclass(frozen=True)
class Plan:
    document: Document
    program: Program
    groups: Mapping[str, Sequence[Arm]]  # the first arm of each is its baseline
    untuned: Mapping[Arm, Configuration]
    references: Mapping[str, Mapping[str, Run]]  # by group, then label
    budgets: Mapping[str, Budget]  # by group

    @property
    def spec(self) -> Spec:
        return self.document.spec

    @property
    def arms(self) -> list[Arm]:
        return list(self.untuned)

    @property
    def descriptions(self) -> dict[str, str]:
        """By variant."""
        return variant_descriptions(self.spec)

    @property
    def group_descriptions(self) -> dict[str, str]:
        return descriptions_of(self.spec.across)

    @property
    def modes(self) -> dict[str, Mode]:
        return self.spec.modes | {arm.metric.name: arm.metric.mode for arm in self.untuned if arm.metric}

    @property
    def asked(self) -> Asked:
        spec, described = self.spec, descriptions_of(self.spec.components)
        return Asked(
            **spec.model_dump(include={"compare", "overall", "folds", "costs"}),
            components={name: masked_text(described.get(name, "")) for name in spec.components},
            design=spec.design if spec.components else "",
            cells=spec.cells,
            scored=list(spec.scoring),
        )


def load_plan(
    spec: str | Path | Mapping[str, Any], overrides: Sequence[str] | Mapping[str, Any] = ()
) -> Plan:
    return make_plan(read(spec, overrides))


def make_plan(
    document: Document, function: Callable[..., Any] | None = None, defaults: Mapping[str, str] | None = None
) -> Plan:
    """`function` trains in place of the spec's `trainable`. For `defaults`, see `Program`."""
    program = _program(document, function, defaults)
    groups, variants = groups_of(document), variants_of(document)
    check_keys(document, groups.values(), variants.values(), program)
    swept = dict(zip(variants, sweep_points(document.spec), strict=False))
    arms, settings = [], []
    for (group, column), (variant, row) in product(groups.items(), variants.items()):
        arm, resolved = _arm(document, program, group, column, variant, row, swept.get(variant, {}))
        arms.append(arm)
        settings.append(resolved)
    if document.spec.search:
        arms = narrow_spaces(document, arms)
    check_overrides_matter(document, arms)
    untuned = {}
    for arm, resolved in zip(arms, settings, strict=True):
        assert arm.metric
        with blame(document.source("").origin):
            untuned[arm] = program.configure(resolved, arm.metric)
    by_group = {group: [arm for arm in arms if arm.group == group] for group in groups}
    for members in by_group.values():
        _check_distinct(document, members, untuned)
    references = {group: _references(members[0], untuned[members[0]]) for group, members in by_group.items()}
    with blame(document.source("search").origin):
        # An overall verdict averages the groups seed by seed, so they must share their searches and looks.
        budgets = {
            group: budget_of(document.spec, arms if document.spec.overall else members)
            for group, members in by_group.items()
        }
    return Plan(document, program, by_group, untuned, references, budgets)


def _program(
    document: Document, function: Callable[..., Any] | None, defaults: Mapping[str, str] | None
) -> Program:
    spec = document.spec
    source = document.source("command" if spec.command else "trainable")
    inputs = {
        name: Location.of(path, document.source(f"inputs.{name}").folder)
        for name, path in spec.inputs.items()
    }
    preload = [
        Location.of(name, document.source("preload").folder) if name.endswith(".py") else name
        for name in spec.preload
    ]
    scoring = {
        name: Entry.of(entry, document.source(f"scoring.{name}").folder)
        for name, entry in spec.scoring.items()
    }
    workdir = source.folder.resolve() if spec.command else Path.cwd()
    if spec.workdir:
        workdir = Path(Location.of(spec.workdir, document.source("workdir").folder))
    outputs = [
        Path(place).expanduser().resolve() for place in (spec.storage, spec.reports) if "://" not in place
    ]
    try:
        if not workdir.is_dir():
            raise StudyError(f"workdir: {workdir} is not a folder")
        target = (
            Command.of(spec)
            if spec.command
            else function or Entry.of(spec.trainable or BUILT_IN, source.folder)
        )
        return Program(target, Project(workdir, outputs), inputs, preload, defaults, scoring, spec.folds)
    except StudyError as error:
        raise StudyError(f"{source.origin}: {error}") from None


def _arm(
    document: Document, program: Program, group: str, column: Layer, variant: str, row: Layer, swept: Settings
) -> tuple[Arm, Settings]:
    layers = [*document.layers, column, row]
    *base, plain_column, plain_row = [
        replace(layer, values={key: value for key, value in layer.values.items() if not _is_ours(key)})
        for layer in layers
    ]
    try:
        arm = Arm(
            group, variant, base, [plain_column, plain_row], program, None, _timeout(layers), swept=swept
        )
        settings = arm.resolve()
        return replace(arm, metric=_metric(document, column, program.trainable.metrics(settings))), settings
    except SettingError as error:
        setters = (
            layer for layer in reversed(layers) if any(key.startswith(error.key) for key in layer.values)
        )
        raise StudyError(f"{next(setters, document.source(error.key)).origin}: {error}") from None


def _is_ours(key: str) -> bool:
    return key == TIMEOUT or key.partition(".")[0] == "metric"


def _timeout(layers: Sequence[Layer]) -> float | None:
    seconds = next((layer.values[TIMEOUT] for layer in reversed(layers) if TIMEOUT in layer.values), None)
    if seconds is not None and not (type(seconds) in (int, float) and 0 < seconds < 1e8):
        raise SettingError(TIMEOUT, f"must be a positive number of seconds; got {seconds!r}")
    return seconds


def _metric(document: Document, column: Layer, known: Sequence[str]) -> Metric:
    own = {key.partition(".")[2] or "name": v for key, v in column.values.items() if key.startswith("metric")}
    if not (own or document.spec.metric or known):
        raise SettingError("metric", "is required: name the dev metric that picks the best epoch")
    if own.get("name") in document.spec.modes:
        own.setdefault("mode", document.spec.modes[own["name"]])
    try:
        metric = Metric.model_validate(own or document.spec.metric or known[0])
    except ValidationError:
        raise SettingError("metric", "must be a name, or {name: ..., mode: min or max}") from None
    if known and metric.name not in known:
        raise SettingError(
            "metric", f"{metric.name} is not reported here; {suggest(metric.name.lower(), known)}"
        )
    return metric


def _check_distinct(document: Document, arms: Sequence[Arm], untuned: Mapping[Arm, Configuration]) -> None:
    seen: dict[Any, Arm] = {}
    for arm in arms:
        twin = seen.setdefault((untuned[arm].id, *arm.space), arm)
        if twin is not arm:
            raise StudyError(
                f"{document.source('variants').origin}: {twin.label} and {arm.label} are the same configuration"
                f"{''.join(_idle_keys(arm, untuned[arm].settings))}; change or remove one"
            )


def _idle_keys(arm: Arm, settings: Settings) -> Iterator[str]:
    return (f" ({key} has no effect here)" for key in arm.own[-1].values if key not in settings)


def _references(baseline: Arm, configuration: Configuration) -> dict[str, Run]:
    program = baseline.program
    return {
        label: Run(
            program.configure(settings, _reference_metric(program, settings, configuration)),
            0,
            label,
            label,
            is_reference=True,
        )
        for label, settings in program.trainable.references(configuration.settings).items()
    }


def _reference_metric(program: Program, settings: Settings, baseline: Configuration) -> Metric:
    known = program.trainable.metrics(settings)
    return baseline.metric if baseline.metric.name in known or not known else Metric.model_validate(known[0])
