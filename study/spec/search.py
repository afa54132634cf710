"""The keys under `search`."""

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from study.spec.section import Count, Section


class Search(Section):
    space: dict[str, Any] = Field(description="The settings to search, each with its range.")
    trials: Count | None = Field(
        None,
        description="The total for each variant. Default: 44 in a comparison, else 20; "
        "for a grid, all of it in each search.",
    )
    repeats: Count | None = Field(
        None,
        le=1000,
        description="The independent searches that share `trials`. Default: 4 in a comparison, else 1.",
    )
    sampler: Literal["joint", "tpe", "random", "grid"] = Field("joint", description="How trials are chosen.")
    pruner: Literal["trend", "asha", "median", "none"] = Field(
        "trend", description="How poor trials are stopped early."
    )
    grace: Count = Field(1, description="Epochs that every trial trains before it can be stopped.")
    where: list[str] = Field([], description="Conditions that every trial meets, as `params.a <= params.b`.")
    start: list[dict[str, Any]] = Field([], description="Settings to try first, after the spec's own.")
    trial_seeds: Count = Field(
        1,
        le=1000,
        description="Runs whose mean is one trial's value. With several, no trial is stopped early.",
    )
    minutes: float | None = Field(
        None, gt=0, description="After so long, searches end as soon as all have had equally many trials."
    )
    parallel: Count | None = Field(
        None,
        description="The most trials of one search at once. Default: a quarter of its trials and at least 3; "
        "no limit for `random` and `grid`.",
    )
    shared: bool = Field(False, description="Tune the baseline only, and give its settings to all variants.")
    at_baseline: bool = Field(
        False, description="Also train each variant at the baseline's tuned settings, and show both."
    )
    seed: int = Field(0, ge=0, description="Seeds the sampler.")

    @field_validator("where", "start", mode="before")
    @classmethod
    def _one_or_several(cls, written: Any) -> Any:
        return [written] if isinstance(written, str | dict) else written

    @model_validator(mode="after")
    def _options_agree(self) -> Self:
        if self.shared and self.at_baseline:
            raise ValueError(
                "`shared` already trains every variant at the baseline's settings; remove `at_baseline`"
            )
        if self.trials and self.repeats and self.repeats > self.trials:
            raise ValueError(f"{self.trials} trials cannot make {self.repeats} searches; lower `repeats`")
        return self
