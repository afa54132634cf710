"""The product's planner on scores that are looked up, with no Ray, no files and no training."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from study.analysis.scores import variant_scores
from study.planner.plan import Plan, load_plan
from study.planner.planner import Planner
from study.stats import Looks, gain_rows
from study.store.records import JournalEntry, Record
from study.trainables.runs import Run

Curve = Callable[[Run], Sequence[float]]  # a run's dev score after each epoch; higher is better


@dataclass
class Memory:
    """A run store in memory, which also counts what was trained."""

    records: dict[str, Record] = field(default_factory=dict)
    journals: dict[str, list[JournalEntry]] = field(default_factory=lambda: defaultdict(list))
    pruned: dict[str, list[Record]] = field(default_factory=lambda: defaultdict(list))  # by run
    trained: list[Run] = field(default_factory=list)
    epochs: int = 0

    def find(self, runs: Sequence[Run]) -> dict[str, Record]:
        stored = (self.records.get(f"{run.id}-{status}") for run in runs for status in ("done", "diverged"))
        return {record.run: record for record in stored if record}

    def stopped(self, run: Run) -> list[Record]:
        return self.pruned[run.id]

    def journal(self, search: str, known: Collection[str] = ()) -> list[JournalEntry]:
        return [entry for entry in self.journals[search] if entry.record not in known]

    def recall(self, runs: Mapping[str, Run]) -> dict[str, Record]:
        return {name: self.records[name] for name in runs}

    def add_to_journal(self, search: str, entry: JournalEntry) -> None:
        self.journals[search].append(entry)

    def examples(self, records: Sequence[Record], split: str) -> dict[str, dict[str, np.ndarray]]:
        return {}


def plan_for(folder: Path, spec: dict[str, Any]) -> Plan:
    """For a function that is never called, and a metric named `score`."""
    job = folder / "job.py"
    job.write_text("def fit(params, seed): ...\n")
    keys = {"name": "simulated", "trainable": f"{job}:fit", "workdir": str(folder)}
    return load_plan({**keys, "metric": {"name": "score", "mode": "max"}, **spec})


def simulate(plan: Plan, curve_of: Curve, memory: Memory, slots: int = 1, most: int | None = None) -> Planner:
    """Every slot trains an epoch in each step. `most` interrupts the study once so many runs have ended."""
    planner, running = Planner(plan, memory), list[tuple[Run, Sequence[float], list[tuple[int, float]]]]()
    while most is None or len(memory.trained) < most:
        runs = itertools.islice(iter(planner.next, None), slots - len(running))
        running += [(run, curve_of(run), []) for run in runs]
        if not running:
            assert planner.is_over
            break
        for slot in list(running):
            run, scores, seen = slot
            seen.append((len(seen) + 1, scores[len(seen)]))
            memory.epochs += 1
            if status := _status(planner, run, scores, seen):
                running.remove(slot)
                record = _record(run, status, seen)
                memory.records[record.id] = record
                memory.pruned[run.id] += [record] if status == "pruned" else []
                memory.trained.append(run)
                planner.tell(run, record)
    return planner


def gains(planner: Planner) -> list[dict[str, Any]]:
    """The rows of the gains table, for a study with one group."""
    [(group, arms)] = planner.plan.groups.items()
    budget, runs = planner.plan.budgets[group], planner.finals.runs
    scores = [
        variant_scores(arm.variant, planner.records_of(runs[arm]), {}, "dev", "score", "", len(runs[arm]))
        for arm in arms
    ]
    looks = Looks.between(budget.first_seeds, len(budget.seeds))
    return gain_rows(scores, "max", planner.plan.spec.margin, planner.finals.compared_searches(group), looks)


def _status(planner: Planner, run: Run, scores: Sequence[float], seen: list[tuple[int, float]]) -> str:
    if not np.isfinite(seen[-1][1]):
        return "diverged"
    if len(seen) == len(scores):
        return "done"
    return "pruned" if run.search and planner.should_stop(run, seen) else ""


def _record(run: Run, status: Any, seen: list[tuple[int, float]]) -> Record:
    version = f"pruned{len(seen)}" if status == "pruned" else status
    if status == "diverged":
        return Record(run=run.id, version=version, status=status)
    best_epoch, best = max(seen, key=lambda pair: pair[1])
    epochs = [{"epoch": epoch, "dev_score": score} for epoch, score in seen]
    scores = {"dev": {"score": best}}
    return Record(
        run=run.id, version=version, status=status, epochs=epochs, best_epoch=best_epoch, scores=scores
    )


def percent(outcomes: Sequence[float]) -> str:
    """The mean of independent outcomes, with its standard error."""
    return f"{np.mean(outcomes):.1%} ± {100 * np.std(outcomes) / np.sqrt(len(outcomes)):.1f}"


def ratio(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray]) -> str:
    """The geometric mean over tables of the ratio of two samples' means, with its standard error."""
    pairs = list(zip(ours, theirs, strict=True))
    value = np.exp(np.mean([np.log(a.mean() / b.mean()) for a, b in pairs]))
    variance = sum(sample.var() / len(sample) / sample.mean() ** 2 for pair in pairs for sample in pair)
    return f"{value:.2f} ± {value * np.sqrt(variance) / len(pairs):.2f}"
