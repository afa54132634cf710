"""The keys under `search`."""

from typing import Any, Literal

from pydantic import Field

from study.spec.section import Count, Section


class Search(Section):
    space: dict[str, Any] = Field(description="The settings to search, each with its range.")
    trials: Count | None = Field(
        None, description="The total for each variant. Default: 20, or the whole grid."
    )
    sampler: Literal["tpe", "random", "grid"] = Field("tpe", description="How trials are chosen.")
    pruner: Literal["asha", "median", "none"] = Field(
        "asha", description="How poor trials are stopped early."
    )
    grace: Count = Field(1, description="Epochs that every trial trains before it can be stopped.")
    shared: bool = Field(False, description="Tune the baseline only, and give its settings to all variants.")
    seed: int = Field(0, ge=0, description="Seeds the sampler.")
