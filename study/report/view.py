"""One study, or several that share a baseline, arranged for the sections of a report."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import isfinite, nan
from types import SimpleNamespace
from typing import Any

import pandas as pd

from study.report import wording
from study.report.blocks import Cell, Look
from study.report.wording import Scale
from study.stats import Caveat
from study.store.manifest import SearchSummary
from study.store.tables import COLUMNS, Tables

Gain = SimpleNamespace  # a row of the gains table

# Okabe and Ito's colours for colour-blind readers, with Tol's wine in place of their faint yellow.
COLOURS = ["#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#882255"]
MARKERS = "os^Dv"
INK, GREY = "#222222", "#8a8f98"
DRAWN_GROUPS = 6
EXAMPLE_ROWS = 1_000_000  # how many rows of the examples table are handled at once


def unique[T](items: Iterable[T]) -> list[T]:
    return list(dict.fromkeys(items))


@dataclass(frozen=True)
class MetricStyle:
    name: str
    label: str
    sign: int  # -1 where lower is better, else 1
    scale: Scale
    has_direction: bool = True


def gain_of(row: dict[Any, Any]) -> Gain:
    """From a row of any table of verdicts. Those of release 0.1 lack some columns."""
    untested = row["verdict"] == "no evidence" and pd.isna(row["p"])
    later = {
        "planned": 0,
        "searches": 0,
        "search_variance": nan,
        "caveat": Caveat.FEW_SEEDS if untested else Caveat.NONE,
        "holm_low": row.get("diff_low", row.get("low")),
        "holm_high": row.get("diff_high", row.get("high")),
    }
    row = row | {key: default for key, default in later.items() if pd.isna(row.get(key))}
    return Gain(**{key: nan if value is None else value for key, value in row.items()})


class View:
    def __init__(self, studies: Sequence[Tables], show_text: bool = True) -> None:
        self.studies, self.show_text = studies, show_text
        self.manifests = [study.manifest for study in studies]
        first = self.manifests[0]
        self.split, self.baseline = first.split, next(iter(first.variants))
        self.groups = unique(group for manifest in self.manifests for group in manifest.groups)
        self.variants = unique(name for manifest in self.manifests for name in manifest.variants)
        self.overrides = {k: v for manifest in self.manifests[::-1] for k, v in manifest.variants.items()}
        self.descriptions = {k: v for m in self.manifests[::-1] for k, v in m.descriptions.items()}
        self.group_descriptions = {
            k: v for m in self.manifests[::-1] for k, v in m.group_descriptions.items()
        }
        self.notes = unique(note for manifest in self.manifests for note in manifest.notes)
        self.searches = list({(s.group, s.variant): s for m in self.manifests for s in m.searches}.values())
        self.paper = {
            label: scores for manifest in self.manifests for label, scores in manifest.paper.items()
        }

        self.runs = self._merged(
            "runs", "group variant seed run_id" if self.folds > 1 else "group variant seed"
        )
        self.done = self.runs[self.runs["status"] == "done"]
        self.gains = self._merged("gains", "group variant metric")
        gains = list(map(gain_of, self.gains.to_dict("records")))
        self._gains = {(gain.group, gain.variant, gain.metric): gain for gain in gains}
        self.references = unique(gain.variant for gain in gains if gain.variant not in self.overrides)
        self.metrics: dict[str, MetricStyle] = {}
        for name, mode in {k: v for manifest in self.manifests for k, v in manifest.modes.items()}.items():
            own = [gain for gain in gains if gain.metric == name]
            scale = Scale.of([gain.mean for gain in own], [gain.sd for gain in own])
            self.metrics[name] = MetricStyle(
                name, wording.metric_name(name), -1 if mode == "min" else 1, scale, mode is not None
            )
        # Groups can differ in the metric that they are judged by. Its rows come first in the gains table.
        leading = {gain.group: gain.metric for gain in reversed(gains)}
        self.metric = {group: self.metrics[leading.get(group, first.metric)] for group in self.groups}
        self.looks = {self.baseline: Look(INK)} | {
            name: Look(COLOURS[i % len(COLOURS)], MARKERS[i // len(COLOURS) % len(MARKERS)])
            for i, name in enumerate(self.variants[1:])
        }

    def _merged(self, table: str, key: str) -> pd.DataFrame:
        frames = [frame for study in self.studies if len(frame := getattr(study, table))]
        if len(frames) < 2:
            return frames[0] if frames else getattr(self.studies[0], table)
        return pd.concat(frames, ignore_index=True).drop_duplicates(key.split())

    @cached_property
    def epochs(self) -> pd.DataFrame:
        return self._merged("epochs", "run_id epoch")

    @cached_property
    def trials(self) -> pd.DataFrame:
        return self._merged("trials", "group variant number")

    @cached_property
    def questions(self) -> pd.DataFrame:
        return self._merged("questions", "group example")

    @cached_property
    def cases(self) -> pd.DataFrame:
        return self._merged("cases", "group variant")

    @cached_property
    def setting_names(self) -> list[str]:
        fixed, scores = [*COLUMNS["runs"].split(), "fold"], ("dev_", "test_", "info_")
        return [key for key in self.runs if key not in fixed and not key.startswith(scores)]

    @cached_property
    def settings(self) -> dict[tuple[str, str], dict[str, Any]]:
        """The resolved settings that have an effect, by group and variant."""
        return {
            (row["group"], row["variant"]): {
                key: row[key] for key in self.setting_names if pd.notna(row[key])
            }
            for row in self.runs.drop_duplicates(["group", "variant"]).to_dict("records")
        }

    @cached_property
    def costs(self) -> dict[tuple[str, str], dict[str, float]]:
        """A finished run's mean `seconds` and `parameters`, by group and variant."""
        costs = self.done.reindex(columns=["seconds", "parameters"]).astype(float)
        return costs.groupby([self.done["group"], self.done["variant"]]).mean().to_dict("index")

    @cached_property
    def _done_counts(self) -> Counter[tuple[str, str]]:
        return Counter(zip(self.done["group"], self.done["variant"], strict=True))

    @property
    def drawn_groups(self) -> list[str]:
        return self.groups[:DRAWN_GROUPS]

    @property
    def noun(self) -> str:
        return "question" if len(self.questions) else "example"

    def gain(self, group: str, variant: str, metric: str = "") -> Gain | None:
        return self._gains.get((group, variant, metric or self.metric[group].name))

    def scored(self, group: str, names: Iterable[str]) -> list[Gain]:
        """The gains on the group's metric of those among `names` that have a score."""
        return [gain for name in names if (gain := self.gain(group, name)) and isfinite(gain.mean)]

    def example_means(self, run_ids: Iterable[str], metric: str) -> pd.Series:
        """Each example's mean over some runs, by the example's position.

        The table can have many millions of rows, so it is summed a slice at a time and never copied whole.
        """
        wanted, totals = set(run_ids), pd.DataFrame({"sum": [], "count": []})
        for study in self.studies:
            own = wanted.intersection(study.runs["run_id"])
            wanted -= own  # joined studies share runs, and each counts once
            for start in range(0, len(study.examples) if own else 0, EXAMPLE_ROWS):
                rows = study.examples.iloc[start : start + EXAMPLE_ROWS]
                rows = rows[rows["run_id"].isin(own) & (rows["metric"] == metric)]
                if len(rows):
                    totals = totals.add(rows.groupby("example")["value"].agg(["sum", "count"]), fill_value=0)
        return totals["sum"] / totals["count"]

    def compared(self, group: str) -> list[Gain]:
        """The variants' gains that have a score or, for having diverged throughout, a test."""
        gains = (self.gain(group, name) for name in self.variants[1:])
        return [gain for gain in gains if gain and (isfinite(gain.mean) or isfinite(gain.p))]

    @property
    def adds_seeds(self) -> bool:
        return any(len(manifest.looks) > 1 for manifest in self.manifests)

    @property
    def folds(self) -> int:
        return max(manifest.asked.folds or 1 for manifest in self.manifests)

    @property
    def is_imported(self) -> bool:
        return any(manifest.imported for manifest in self.manifests)

    @property
    def is_about_components(self) -> bool:
        """Whether the components' effects say all that the variants' gains would."""
        return all(next(iter(manifest.asked.cells), None) == self.baseline for manifest in self.manifests)

    def home(self, variant: str) -> Tables:
        """The study whose Holm correction and margin gave this variant its verdict."""
        return next(study for study in self.studies if variant in study.manifest.variants)

    def label(self, groups: Iterable[str]) -> str:
        return wording.listing(unique(self.metric[group].label for group in groups))

    def trials_of(self, search: SearchSummary) -> pd.DataFrame:
        trials = self.trials
        return trials[(trials["group"] == search.group) & (trials["variant"] == search.variant)]

    def name_cell(self, variant: str) -> Cell:
        return Cell(variant, look=self.looks.get(variant), about=self.descriptions.get(variant, ""))

    def called(self, variant: str) -> str:
        """In a sentence."""
        return wording.described(variant, self.descriptions.get(variant, ""))

    def group_title(self, group: str) -> str:
        return f"{group} ({text})" if (text := self.group_descriptions.get(group)) else group

    def legend(self, variants: Iterable[str]) -> list[tuple[str, Look]]:
        return [(variant, self.looks[variant]) for variant in variants]

    def score(self, gain: Gain) -> str:
        scale = self.metrics[gain.metric].scale
        return f"{scale(gain.mean)} ± {scale(gain.sd)}" if isfinite(gain.sd) else scale(gain.mean)

    def shortfall(self, gain: Gain) -> str:
        """The seeds behind a mean, where some are missing from it."""
        if gain.verdict == "reference":
            return ""
        lost = [f"{getattr(gain, why):.0f} {why}" for why in ("failed", "diverged") if getattr(gain, why) > 0]
        planned = int(gain.planned or len(self.home(gain.variant).manifest.seeds))
        if gain.seeds >= planned:
            return ""
        if (unscored := self._done_counts[gain.group, gain.variant] - gain.seeds) > 0 and self.folds == 1:
            lost.append(f"{unscored:.0f} gave no finite {self.split} score")
        return ", ".join([f"{gain.seeds:.0f} of {wording.count(planned, 'seed')}", *lost])

    def warnings(self) -> list[str]:
        """What a reader must know before any number."""
        lines = [
            f"Partial: {len(study.runs):,} of {wording.count(study.manifest.planned, 'run')} of "
            f"{study.manifest.name} have ended. Scores and verdicts may still change."
            for study in self.studies
            if not study.manifest.finished
        ]
        lost = self.runs["status"][self.runs["status"] != "done"].value_counts()
        if len(lost):
            parts = [f"{wording.count(number, 'run')} {status}" for status, number in lost.items()]
            lines.append(f"{wording.listing(parts)}. Means are over the seeds that finished.")
        if self.split == "dev":
            lines.append(
                "These are dev scores. The epoch was picked on the same data, so they are optimistic."
            )
        return lines
