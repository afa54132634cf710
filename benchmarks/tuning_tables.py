"""Other people's finished searches, from `tuning/` under STUDY_DATA. docs/search.md names their sources.

The policies were chosen on fcnet-protein, mlp-phoneme, deberta-base and the NMT settings in `TUNED_ON`.
Only the other tables are read here.
"""

import gzip
import json
import os
import random
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from study.errors import StudyError
from study.protocol import Settings

HELD_OUT = ("fcnet-naval", "mlp-vehicle", "mlp-segment", "nas201-cifar10")
TUNED_ON = (
    "material-so-en scratch",
    "ted-ru-en scratch",
    "robust19-en-ja scratch",
    "fr-en bloomz",
    "zh-en xglm",
)
Cell = tuple[int, ...]


@dataclass(frozen=True)
class Table:
    scores: np.ndarray  # an axis for each setting, then one for seeds; higher is better
    own: Cell  # the spec's own settings: common defaults
    is_ordered: bool

    @cached_property
    def means(self) -> np.ndarray:
        return np.nanmean(self.scores, -1)

    @property
    def params(self) -> dict[str, Any]:
        return {f"x{axis}": index if self.is_ordered else str(index) for axis, index in enumerate(self.own)}

    @property
    def space(self) -> dict[str, Any]:
        return {
            f"params.x{axis}": {"int": [0, size - 1]} if self.is_ordered else list(map(str, range(size)))
            for axis, size in enumerate(self.means.shape)
        }

    def cell(self, settings: Settings) -> Cell:
        return tuple(int(settings[f"params.x{axis}"]) for axis in range(len(self.own)))

    def score(self, cell: Cell, run: str) -> float:
        """One of the cell's real results, the same for the same run."""
        results = self.scores[cell]
        return float(random.Random(run).choice(results[np.isfinite(results)].tolist()))

    def regret(self, cell: Cell) -> float:
        return float(self.means.max() - self.means[cell])

    def fixed(self, chosen: dict[int, int]) -> Table:
        cut = tuple(chosen.get(axis, slice(None)) for axis in range(len(self.own)))
        own = tuple(index for axis, index in enumerate(self.own) if axis not in chosen)
        return Table(self.scores[cut], own, self.is_ordered)

    def mirrored(self, axis: int) -> Table:
        return Table(np.flip(self.scores, axis), self.own, self.is_ordered)


def table(name: str) -> Table:
    scores = np.load(_file(f"{name}.npz"))["score"].astype(float)
    if name.startswith("fcnet"):  # ReLU, batch 32, no dropout, rate 1e-3, cosine, 64 units
        return Table(-np.log(scores), (0, 0, 2, 0, 0, 1, 0, 2, 2), is_ordered=True)
    if name.startswith("mlp"):  # near scikit-learn's defaults
        return Table(scores, (4, 8, 0, 4, 4), is_ordered=True)
    return Table(scores, (3, 3, 3, 3, 3, 3), is_ordered=False)  # 3×3 convolutions


def ablation(name: str) -> dict[str, Table]:
    """The twin has the baseline's table, and the mirror has it with one axis reversed. The rest are real."""
    if name.startswith("fcnet"):
        usual, rate = {0: 0, 1: 0, 6: 0}, 3
        changes = {"tanh-1": {0: 1}, "tanh-2": {1: 1}, "no-schedule": {6: 1}}
    elif name.startswith("mlp"):
        usual, rate, changes = {2: 1}, 2, {"one-layer": {2: 0}, "three-layers": {2: 2}}
    else:  # there is no rate, so the last edge's choices are reversed
        usual, rate, changes = {0: 3}, 4, {"skip": {0: 1}, "conv-1x1": {0: 2}}
    whole = table(name)
    base = whole.fixed(usual)
    real = {label: whole.fixed(usual | change) for label, change in changes.items()}
    return {"base": base, "twin": base, "mirror": base.mirrored(rate), **real}


def curves() -> dict[str, list[list[float]]]:
    """Dev curves by task. Higher is better."""
    found = defaultdict(list)
    for run in _lines("deberta-v3-base.jsonl.gz"):
        found["deberta"].append([score for _, score in run["learning_curves"]["matched"]])
    for run in _lines("nmt.jsonl.gz"):
        if (task := f"{run['dataset_name']} {run['basemodel']}") not in TUNED_ON:
            found[task].append([-perplexity for perplexity in run["perplexity_curve"]])
    return found


def _lines(name: str) -> list[Any]:
    return [json.loads(line) for line in gzip.decompress(_file(name).read_bytes()).splitlines()]


def _file(name: str) -> Path:
    path = Path(os.environ.get("STUDY_DATA", "")).expanduser() / "tuning" / name
    if not path.exists():
        raise StudyError(f"needs tuning/{name} under STUDY_DATA; docs/search.md describes the tables")
    return path
