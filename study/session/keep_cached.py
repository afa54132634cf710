"""`--keep-cached`: the user declares that a change has left results alone, and one run checks it."""

import math
import statistics
from collections.abc import Callable

from study.engine.committer import Committer
from study.engine.dispatcher import Work
from study.engine.progress import Progress
from study.engine.retries import FailureStreak
from study.errors import StudyError
from study.planner.plan import make_plan
from study.planner.planner import Planner
from study.session.session import Session
from study.store.claims import write_claim
from study.store.records import Curve, Record, Usage
from study.support.files import digest
from study.trainables.cache import Cache
from study.trainables.runs import Run
from study.trainables.validity import Change, Validity

ROUNDING = 1e-6
NOISE_WIDTHS = (
    3  # how far training that does not repeat itself may be from its stored score, in standard deviations
)


def declare(session: Session) -> tuple[Run, Record] | None:
    """Accept, in memory, every change between the study's stored runs and now. Returns the run to check it on."""
    plan, claim = session.plan, session.claim
    baseline = plan.untuned[plan.arms[0]]
    earlier = claim.keys.get(plan.arms[0].label, baseline.key)
    added = {
        name: digest(baseline.settings[name])
        for name in baseline.key
        if name.startswith("params.") and name not in earlier
    }
    if added:
        claim.kept.defaults |= added
        session.plan = make_plan(session.document, session.function, claim.kept.defaults)
    cache = Cache(session.store, _Lenient(session.plan.program, claim, session.nodes))
    Planner(session.plan, cache)
    changed = {
        run.id: set(cache.validity.changes(run, record.used)) - claim.kept.changes
        for run, record in cache.found.values()
    }
    claim.kept.changes.update(*changed.values())
    affected = [
        (run, record)
        for run, record in cache.found.values()
        if (added or changed[run.id])
        and record.status == "done"
        and not run.is_reference
        and not run.first_stage
    ]
    # The baseline has every part in it, and so is the likeliest to show a change.
    return min(
        affected,
        key=lambda pair: (bool(pair[0].search), pair[0].arm != plan.arms[0].label, pair[1].seconds),
        default=None,
    )


def check(session: Session, run: Run, stored: Record, train: Callable[[Work], None]) -> None:
    """Raises unless the run, trained again, gives its stored scores. Only then does the declaration last."""
    session.console.print(f"Checking --keep-cached by training {run.label} again.")
    first = _train_again(session, run, train)
    if not _agree(first, stored):
        second = _train_again(session, run, train)  # training on a GPU may not repeat itself
        if _agree(first, second) or not _within_noise(session, run, stored, [first, second]):
            name, then, now = _largest_difference(stored, first)
            raise StudyError(
                f"--keep-cached: the change does alter results: {run.label} had {name} {then:.6g}, and now has "
                f"{now:.6g}. Nothing was kept or lost; run the study without --keep-cached"
            )
    write_claim(session.store, session.name, session.claim)


class _Lenient(Validity):
    def objections(self, run: Run, used: Usage, written: float, first_stage: str) -> list[Change]:
        found = super().objections(run, used, written, first_stage)
        return [change for change in found if change not in set(self.changes(run, used))]


class _OneRun:
    """An agenda of one run."""

    ready, total = 0, 1

    def __init__(self, run: Run) -> None:
        self.waiting, self.records = [run], list[Record]()

    @property
    def is_over(self) -> bool:
        return bool(self.records)

    @property
    def settled(self) -> int:
        return len(self.records)

    def next(self, trials: bool = True) -> Run | None:
        return self.waiting.pop() if self.waiting else None

    def more_seeds(self, run: Run, most: int) -> list[Run]:
        return []

    def should_stop(self, run: Run, curve: Curve) -> bool:
        return False

    def tell(self, run: Run, record: Record) -> None:
        self.records.append(record)


def _train_again(session: Session, run: Run, train: Callable[[Work], None]) -> Record:
    assert session.writer
    agenda = _OneRun(run)
    cache = Cache(session.store, Validity(session.plan.program, session.claim), session.writer)
    committer = Committer(cache, session.folder, session.writer, reuses_results=False)
    train(
        Work(
            session.name,
            agenda,
            committer,
            Progress(agenda, session.console),
            FailureStreak(1, has_results=True),
        )
    )
    [record] = agenda.records
    if record.status != "done":
        raise StudyError(
            f"--keep-cached: {run.label} {record.status} when it was trained again:\n{record.error}"
        )
    return record


def _scores(record: Record) -> dict[str, float]:
    return {
        f"{split} {name}": value for split, scores in record.scores.items() for name, value in scores.items()
    }


def _compared(one: Record, other: Record) -> list[tuple[str, float, float]]:
    """The scores that both have, less those that measure time, which never repeat."""
    ours, theirs = _scores(one), _scores(other)
    shared = [
        name for name in ours if name in theirs and not (math.isnan(ours[name]) and math.isnan(theirs[name]))
    ]
    steady = [
        name
        for name in shared
        if not any(word in name.lower() for word in ("time", "second", "latency", "speed"))
    ]
    return [(name, ours[name], theirs[name]) for name in steady or shared]


def _agree(one: Record, other: Record) -> bool:
    return all(math.isclose(ours, theirs, rel_tol=ROUNDING) for _, ours, theirs in _compared(one, other))


def _largest_difference(one: Record, other: Record) -> tuple[str, float, float]:
    return max(_compared(one, other), key=lambda row: abs(row[1] - row[2]) / (abs(row[1]) + abs(row[2]) or 1))


def _within_noise(session: Session, run: Run, stored: Record, again: list[Record]) -> bool:
    """By the spread of the two new scores, or of the configuration's stored seeds if that is wider."""
    metric = run.configuration.metric.name
    seeds = [
        record for its, record in session.cache.found.values() if its.configuration.id == run.configuration.id
    ]
    for split in stored.scores:
        new, old = (
            [each.scores[split][metric] for each in records if metric in each.scores.get(split, {})]
            for records in (again, seeds)
        )
        if len(new) == 2 and metric in stored.scores[split]:
            spread = max(statistics.stdev(scores) for scores in (new, old) if len(scores) > 1)
            if abs(stored.scores[split][metric] - statistics.fmean(new)) > NOISE_WIDTHS * spread:
                return False
    return True
