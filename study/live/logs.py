"""Finding one run's output, wherever it is by now, and following it."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from study.errors import StudyError, suggest
from study.live.observer import POLL_SECONDS, Observer
from study.store.logs import read_logs
from study.store.outline import ArmOutline, Outline
from study.store.running import Piece

SKIPPED = "[output came too fast to follow, and some is left out]\n"
OVERLAP = 4096  # characters by which the end of what was shown is found again in a finished log


class NoSuchRun(StudyError):
    pass


@dataclass(frozen=True)
class Wanted:
    variant: str  # or a run's id
    seed: int | None = None
    group: str | None = None


@dataclass(frozen=True)
class Found:
    label: str
    run: str
    record: str = ""  # where the run is over


def find(study: Observer, wanted: Wanted) -> Found | None:
    """Nothing, while the run has yet to start. With no seed, one that trains now goes before the others."""
    pieces, outline = study.running.read(), study.outline()
    if wanted.variant in pieces:
        return Found(pieces[wanted.variant].label, wanted.variant)
    if outline is None:
        return None
    if wanted.variant not in outline.manifest.variants:
        return _by_id(study, wanted.variant, outline)
    arm = _arm(outline, wanted)
    label = f"{arm.group} / {arm.variant}" if arm.group else arm.variant
    unfinished = [
        (piece.seed or 0, Found(piece.label, run))
        for run, piece in pieces.items()
        if piece.arm == label and wanted.seed in (None, piece.seed)
    ]
    finished = [
        (seed, Found(f"{label}, seed {seed}", record.partition("-")[0], record))
        for fold in arm.records
        for seed, record in fold.items()
        if wanted.seed in (None, seed)
    ]
    if candidates := (unfinished or finished) if wanted.seed is None else (finished or unfinished):
        return min(candidates, key=lambda candidate: candidate[0])[1]
    if wanted.seed not in (None, *outline.manifest.seeds) and not study.is_alive:
        raise StudyError(f"{label} has no seed {wanted.seed}; its seeds are {outline.manifest.seeds}")
    return None


def output(study: Observer, found: Found, follows: bool = False) -> Iterator[str]:
    """What the run has printed, and if it `follows`, the rest until the run or the study ends."""
    shown = Piece(label=found.label)
    while not found.record:
        is_last_look = not (follows and study.is_alive)
        piece = study.running.read(found.run).get(found.run)
        if piece is None:
            break
        if (new := piece.printed - shown.printed) > 0:
            yield (SKIPPED if shown.printed and new > len(piece.output) else "") + piece.output[-new:]
            shown = piece
        if is_last_look:
            return
        time.sleep(POLL_SECONDS)
    record = found.record or _latest_record(study, found.run)
    yield _rest(read_logs(study.folder.url, [record]).get(record, ""), shown)


def _arm(outline: Outline, wanted: Wanted) -> ArmOutline:
    groups = outline.manifest.groups
    if wanted.group is None and len(groups) > 1:
        raise StudyError(f"the study has several groups; add --group and one of {', '.join(groups)}")
    if wanted.group not in (None, *groups):
        fix = suggest(wanted.group or "", groups) if any(groups) else "leave --group out"
        raise StudyError(f"--group: the study has no group {wanted.group}; {fix}")
    return next(
        arm for arm in outline.arms if arm.variant == wanted.variant and wanted.group in (None, arm.group)
    )


def _by_id(study: Observer, name: str, outline: Outline) -> Found | None:
    """A run's, as `study status` shows it, or a result's, as the tables do."""
    for record in outline.records:
        if name in (record, record.partition("-")[0]):
            return Found(f"run {name}", record.partition("-")[0], record)
    status = study.status()
    if status and name in [each.run for each in status.mishaps]:
        return Found(f"run {name}", name)
    if status and name in [each.run for each in status.training]:
        return None
    raise NoSuchRun(f"the study has no variant {name}; {suggest(name, outline.manifest.variants)}")


def _latest_record(study: Observer, run: str) -> str:
    records = study.store.results([run]).get(run, [])
    return max(records, key=lambda record: record.finished).id if records else ""


def _rest(log: str, shown: Piece) -> str:
    """A log has lost the white space at the end of the output, and a long one its beginning."""
    seen = shown.output.rstrip()
    if shown.printed == len(shown.output) and log.startswith(seen):
        end = len(seen)
    elif (position := log.rfind(seen[-OVERLAP:])) >= 0:
        end = position + len(seen[-OVERLAP:])
    else:
        return SKIPPED + log
    return log[end:].removeprefix(shown.output[len(seen) :])
