"""Keeps a running study's status fresh in its folder."""

import os
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from study.engine.committer import Reported
from study.engine.dispatcher import Work
from study.errors import StudyError
from study.planner.planner import Planner
from study.store.filesystem import Folder
from study.store.outline import Outline
from study.store.status import BEAT_SECONDS, Mishap, Stage, Status, TrainingRun, write_so_far, write_status
from study.support.masking import masked_text

LOOK_SECONDS = 1
OUTLINE_PAUSE = 30  # times as long as the last outline took, so that they cost the driver 3% at most


class Pulse:
    """The driver's thread says what is going on. Another one writes it, and goes on while that one is busy."""

    def __init__(self, name: str, url: str) -> None:
        self.folder = Folder(url)  # one that waits out no outage: the next beat tries again
        self.status = Status(name=name, host=socket.gethostname(), process=os.getpid(), began=time.time())
        self._thread = threading.Thread(target=self._beat, name="study-pulse", daemon=True)
        self._changed, self._is_over = threading.Event(), False
        self._watched: tuple[Planner, Work, Callable[[], Outline]] | None = None
        self._next_look = self._next_outline = 0.0
        self._outlined = -1

    def start(self) -> None:
        self._thread.start()

    def say(self, **news: Any) -> None:
        self.status = self.status.model_copy(update=news)
        self._changed.set()

    def watch(self, planner: Planner, work: Work, outline: Callable[[], Outline]) -> None:
        self._watched = planner, work, outline
        self.tick(stage="queued")

    def tick(self, at_once: bool = False, stage: Stage = "training") -> None:
        if not self._watched or not (at_once or time.monotonic() >= self._next_look):
            return
        planner, work, outline = self._watched
        self._next_look = time.monotonic() + LOOK_SECONDS
        self.say(stage=stage, **_activity(planner, work))
        results = len(planner.records) + planner.settled
        if results != self._outlined and (started := time.monotonic()) >= self._next_outline:
            # The writer keeps order, so whoever reads the outline finds its results stored.
            work.committer.writer.submit(write_so_far, work.committer.folder, outline())
            self._outlined, self._next_outline = (
                results,
                started + OUTLINE_PAUSE * (time.monotonic() - started),
            )

    def end(self, stage: Stage, error: str = "") -> None:
        if not self._thread.is_alive():
            return
        self._is_over = True
        self._changed.set()
        self._thread.join()
        if self._watched:
            planner, work, _ = self._watched
            self.say(**_activity(planner, work))
            if failure := work.streak.common_failure:
                stage, error = "stopped", f"the first runs all failed alike: {failure.last_error_line}"
        self.say(stage=stage, error=masked_text(error), waiting={})
        if stage == "finished":  # results are shared and published, and should name no machine
            self.say(host="", process=0, training=[])
        self._write()

    def _beat(self) -> None:
        while not self._is_over:
            self._write()
            self._changed.wait(BEAT_SECONDS)
            self._changed.clear()

    def _write(self) -> None:
        with suppress(StudyError):
            write_status(self.folder, self.status)


@contextmanager
def ended(pulses: Sequence[Pulse]) -> Iterator[None]:
    """Each study's last status says how the invocation ended."""
    stage: Stage = "finished"
    cause = ""
    try:
        yield
    except KeyboardInterrupt:
        stage = "interrupted"
        raise
    except BaseException as error:
        stage, cause = "stopped", str(error) if isinstance(error, StudyError) else repr(error)
        raise
    finally:
        for pulse in pulses:
            pulse.end(stage, cause)


def _activity(planner: Planner, work: Work) -> dict[str, Any]:
    return {
        "counts": work.progress.counts,
        "summary": work.progress.summary().removeprefix(work.progress.prefix),
        "settled": planner.settled,
        "total": planner.total,
        "training": [_training(each) for each in work.committer.unfinished if each.nodes],
        "waiting": _waiting(planner, work),
        "mishaps": [
            Mishap(run=run.id, label=run.label, status=record.status, error=record.last_error_line)
            for run, record in work.progress.mishaps
        ],
    }


def _training(reported: Reported) -> TrainingRun:
    return TrainingRun(
        run=reported.run.id,
        label=reported.run.label,
        nodes=reported.nodes,
        started=reported.started,
        metric=reported.run.configuration.metric.name,
        epoch=int(reported.epochs[-1]["epoch"]) if reported.epochs else None,
        score=reported.curve[-1][1] if reported.curve else None,
    )


def _waiting(planner: Planner, work: Work) -> dict[str, int]:
    begun = [each for each in work.committer.unfinished if not each.run.is_reference]
    waiting = Counter(
        "another attempt, as the last one died" if each.has_died else "a worker to start"
        for each in begun
        if not each.nodes
    )
    left = planner.total - planner.settled - len(begun)
    if work.progress.awaited:
        return {work.progress.awaited: left + len(begun)}
    reasons = {"a first stage": _behind_first_stages(planner), "a free worker": planner.ready}
    if planner.plan.spec.search:
        reasons["a free worker, or the results of a search's trials"] = left
    for reason, count in (reasons | {"another study that trains the same run": left}).items():
        waiting[reason] = min(count, left)
        left -= waiting[reason]
    return dict(+waiting)


def _behind_first_stages(planner: Planner) -> int:
    if not any(configuration.first_stage for configuration in planner.plan.untuned.values()):
        return 0
    stages = (run.first_stage for run in planner.wanted.values() if run.id not in planner.records)
    return sum(stage.id not in planner.records for stage in stages if stage)
