"""The small sections of a spec."""

from difflib import get_close_matches
from typing import Any

from pydantic import Field, field_validator, model_validator

from study.errors import SettingError
from study.protocol import Mode
from study.spec.direction import KNOWN, usual_mode
from study.spec.section import Count, Section


class Metric(Section):
    name: str = Field(min_length=1, description="A dev metric that the trainable reports.")
    mode: Mode = Field(description="Whether less or more is better. Needed unless the name is well known.")

    @model_validator(mode="before")
    @classmethod
    def _complete(cls, written: Any) -> Any:
        written = {"name": written} if isinstance(written, str) else written
        if not isinstance(written, dict) or "mode" in written or not written.get("name"):
            return written
        name = str(written["name"])
        if mode := usual_mode(name):
            return {"mode": mode, **written}
        slips = [known for known in KNOWN if sorted(known) == sorted(name.lower())]
        slips += get_close_matches(name.lower(), KNOWN, cutoff=0.85)
        raise SettingError(
            "metric",
            f"cannot tell whether more {name} is better; write `metric: {{name: {name}, mode: max}}` "
            "if it is, or `mode: min` if less is" + (f" (or did you mean {slips[0]}?)" if slips else ""),
        )


class Resources(Section):
    cpu: float = Field(1, gt=0, description="Cores for each worker of a run.")
    gpu: float | None = Field(
        None, ge=0, description="GPUs for each worker. Default: 0.25 if there is a GPU."
    )
    workers: Count = Field(1, description="Processes that train one run together, with DDP.")
    fuse: bool = Field(True, description="Let a configuration's seeds train together, as MMN's do on a GPU.")
    parallel: Count | None = Field(None, description="The most runs at once. Default: as many as fit.")
    autoscale: bool = Field(
        False,
        description="Ask for `parallel` runs (default 8) whatever is up, and wait for nodes, as on KubeRay.",
    )
    checkpoint_seconds: float = Field(30, ge=0, description="The least time between stored checkpoints.")

    @field_validator("cpu", "gpu")
    @classmethod
    def _whole_above_one(cls, amount: float | None) -> float | None:
        if amount and amount > 1 and amount % 1:
            raise ValueError("must be a whole number where it is above 1")
        return amount


class Paper(Section):
    source: str = Field(description="Where the figures are printed.")
    scores: dict[str, dict[str, float]] = Field(description="By variant or other label, then by metric.")
