"""The keys of a spec, other than the settings that belong to its trainable."""

import re
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PrivateAttr, field_validator, model_validator

from study.errors import SettingError
from study.protocol import Mode
from study.spec.components import Design, cells_of
from study.spec.dotted import flatten
from study.spec.parts import Metric, Paper, Resources
from study.spec.search import Search
from study.spec.section import MAX_RUNS, Count, Section

DESCRIPTION = "description"  # among a label's overrides, the one key that is no setting


def folder_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w .,+=()&@-]{0,99}", name) or name in ("published", "index.html"):
        raise ValueError(f"{name!r} cannot name a study's folder; use letters, digits, spaces, - and _")
    return name


def descriptions_of(labelled: Mapping[str, Mapping[str, Any]]) -> dict[str, str]:
    """By label, on one line each. Labels without one are left out."""
    texts = {label: " ".join(values.get(DESCRIPTION, "").split()) for label, values in labelled.items()}
    return {label: text for label, text in texts.items() if text}


class Spec(Section):
    name: str = Field(description="Names the study's folders. Default: the file's stem.")
    description: str = Field("", description="A sentence for the top of the report.")
    trainable: str | None = Field(
        None, description="`my_job.py:fit` or `package.module:fit`, in place of the zoo."
    )
    command: str | list[str] | None = Field(
        None, description="A program to run for each training, such as `python train.py {flags}`."
    )
    read: dict[str, str] = Field(
        {},
        description="For each of a command's scores, such as `dev.loss`: a regular expression with one group, "
        "or its name in the `read_from` file.",
    )
    read_from: str | None = Field(
        None,
        min_length=1,
        description="The JSON, JSON Lines, CSV or TensorBoard file in which a command leaves its scores.",
    )
    workdir: str | None = Field(
        None,
        description="The folder of which each run gets a copy to start in. Default: the spec's for a command, "
        "else the working folder.",
    )
    preload: list[str] = Field(
        [], description="Your modules or `.py` files to import once on each node, before any run starts."
    )
    inputs: dict[str, str] = Field(
        {}, description="Files or folders that the function reads: a list, or by name."
    )
    variants: dict[str, dict[str, Any]] = Field(
        {}, description="Overrides by label, each with an optional `description`. The first is the baseline."
    )
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] = Field(
        {}, description="One variant for each value, or combination of values."
    )
    components: dict[str, dict[str, Any]] = Field(
        {}, description="For each part of the model, the overrides that take it out. In place of `variants`."
    )
    design: Design = Field("leave-one-out", description="Which combinations of `components` are trained.")
    compare: list[Annotated[list[str], Field(min_length=2, max_length=2)]] = Field(
        [], description="More pairs of variants to test: `[[C, B]]` is C against B."
    )
    across: dict[str, dict[str, Any]] = Field(
        {}, description="Groups such as data sets, written like `variants`. Each has its own baseline."
    )
    overall: bool = Field(False, description="One more verdict for each variant, over all the groups.")
    folds: Annotated[Count, Field(ge=2)] | None = Field(
        None, description="Cross-validation: each seed trains once on each fold, `context.fold` or `{fold}`."
    )
    seeds: list[Annotated[int, Field(ge=0, lt=2**32)]] = Field(
        [0, 1, 2],
        min_length=1,
        description="A count (seeds 0 to N-1), a list, or `{min: 3, max: 30}` to add seeds while a verdict is open.",
    )
    metric: Metric | None = Field(
        None, description="Picks the best epoch and trial, on dev. A name, or a mapping."
    )
    modes: dict[str, Mode] = Field({}, description="`min` or `max` by metric, where its name does not tell.")
    scoring: dict[str, str] = Field(
        {}, description="By metric, a function of labels and predictions, as in `auc: my_metrics.py:auc`."
    )
    costs: list[str] = Field(
        [], description="What to draw the score against: `seconds`, `parameters`, metrics or `info` values."
    )
    split: Literal["dev", "test"] = Field(
        "test", description="`dev` compares on dev and shows no test score."
    )
    margin: float | None = Field(
        None, gt=0, description="Differences within it, in `metric`'s units, are equivalent."
    )
    search: Search | None = Field(None, description="Tunes each variant with the same budget.")
    resources: Resources = Field(Resources.model_validate({}), description="What one run needs.")
    storage: str = Field("results", min_length=1, description="A folder, or s3://bucket/prefix.")
    reports: str = Field("reports", min_length=1, description="The folder for reports.")
    log_to: list[Literal["tensorboard", "mlflow", "wandb"]] = Field(
        [], description="Trackers that also get each run's settings and scores."
    )
    show_text: bool = Field(True, description="`false` keeps data set text out of the tables and the report.")
    paper: Paper | None = Field(None, description="Published scores, shown as the paper's beside ours.")

    @property
    def is_own_code(self) -> bool:
        """Whether the user's function or command trains, in place of the zoo."""
        return bool(self.trainable or self.command)

    @cached_property
    def cells(self) -> dict[str, list[str]]:
        """By variant, the components that it lacks."""
        return cells_of(list(self.components), self.design) if self.components else {}

    @field_validator("command", mode="before")
    @classmethod
    def _text_or_words(cls, command: Any) -> Any:
        words = command if isinstance(command, list) else [command]
        if not command or any(type(word) not in (str, int, float) for word in words):
            raise ValueError(
                f'must be text or a list of words; in a list, quote words such as "{{flags}}"; got {command!r}'
            )
        return command

    @field_validator("read", mode="before")
    @classmethod
    def _dotted(cls, read: Any) -> Any:
        return flatten(read) if isinstance(read, dict) else read

    @field_validator("preload", "log_to", "costs", mode="before")
    @classmethod
    def _one_or_several(cls, names: Any) -> Any:
        return [names] if isinstance(names, str) else names

    @field_validator("name")
    @classmethod
    def _is_a_folder_name(cls, name: str) -> str:
        return folder_name(name)

    _least_seeds: int | None = PrivateAttr(None)

    @property
    def first_seeds(self) -> int:
        """How many of `seeds` every variant gets. The others are for open verdicts."""
        return self._least_seeds or len(self.seeds)

    @property
    def written_seeds(self) -> list[int] | dict[str, int]:
        return {"min": self._least_seeds, "max": len(self.seeds)} if self._least_seeds else self.seeds

    @model_validator(mode="wrap")
    @classmethod
    def _range_of_seeds(cls, keys: Any, validate: Callable[[Any], Self]) -> Self:
        if not (isinstance(keys, dict) and isinstance(ends := keys.get("seeds"), dict)):
            return validate(keys)
        least, most = ends.get("min"), ends.get("max")
        if ends.keys() != {"min", "max"} or not (type(least) is type(most) is int and 2 <= least <= most):
            raise SettingError("seeds", f"write {{min: 3, max: 30}}, with 2 ≤ min ≤ max; got {ends!r}")
        spec = validate(keys | {"seeds": most})
        spec._least_seeds = least
        return spec

    @field_validator("seeds", mode="before")
    @classmethod
    def _count_or_list(cls, seeds: Any) -> Any:
        if type(seeds) is int and 1 <= seeds <= MAX_RUNS:
            return list(range(seeds))
        if not isinstance(seeds, list):
            raise ValueError(
                f"must be a count from 1 to {MAX_RUNS:,}, a list of seeds, or {{min, max}}; got {seeds!r}"
            )
        return seeds

    @field_validator("seeds")
    @classmethod
    def _distinct(cls, seeds: list[int]) -> list[int]:
        if len(set(seeds)) < len(seeds):
            raise ValueError("lists a seed twice")
        return seeds

    @field_validator("inputs", mode="before")
    @classmethod
    def _named(cls, inputs: Any) -> Any:
        inputs = [inputs] if isinstance(inputs, str) else inputs
        return {str(name): name for name in inputs} if isinstance(inputs, list) else inputs

    @field_validator("variants", "components", "across", mode="before")
    @classmethod
    def _empty_overrides(cls, labelled: Any) -> Any:
        if not isinstance(labelled, dict):
            raise ValueError("must map labels to overrides, as in {full: {}, small: {model.hops: 1}}")
        if len({str(label).strip() for label in labelled} - {""}) < len(labelled):
            raise ValueError("has an empty or repeated label")
        for label, values in labelled.items():
            if isinstance(values, dict) and not isinstance(values.get(DESCRIPTION, ""), str):
                raise ValueError(f"{label}: description must be text; got {values[DESCRIPTION]!r}")
        return {str(label): {} if values is None else values for label, values in labelled.items()}

    @field_validator("reports")
    @classmethod
    def _on_disk(cls, reports: str) -> str:
        if "://" in reports:
            raise ValueError("must be a local folder; `study report` rebuilds a report from remote storage")
        return reports

    @model_validator(mode="before")
    @classmethod
    def _metric_follows_modes(cls, keys: dict[str, Any]) -> dict[str, Any]:
        metric, modes = keys.get("metric"), keys.get("modes")
        metric = {"name": metric} if isinstance(metric, str) else metric
        if isinstance(metric, dict) and isinstance(modes, dict) and str(metric.get("name")) in modes:
            return keys | {"metric": {"mode": modes[metric["name"]], **metric}}
        return keys

    @model_validator(mode="after")
    def _one_kind_of_variant(self) -> Self:
        if self.variants and self.sweep:
            raise ValueError("give either variants or sweep; `across` can hold the other")
        if self.components and (self.variants or self.sweep):
            raise ValueError(
                "components make the variants, so give no variants or sweep; `across` can hold those"
            )
        if "design" in self.model_fields_set and not self.components:
            raise ValueError("design needs `components`")
        if any("," in name or "×" in name for name in self.components):
            raise ValueError("a component's name cannot hold a comma or ×, which join names in labels")
        return self

    @model_validator(mode="after")
    def _one_kind_of_code(self) -> Self:
        if self.trainable and self.command:
            raise ValueError("give either trainable or command")
        if (self.read or self.read_from) and not self.command:
            raise ValueError("read and read_from need a `command:`; a function returns its scores")
        if (self.folds or self.scoring) and not self.is_own_code:
            raise ValueError(
                "folds and scoring need a `trainable:` or `command:`; the zoo has its own splits and metrics"
            )
        return self
