"""A study's status in words, for the terminal and the page alike."""

import time
from datetime import timedelta

from study.store.status import ALIVE, Status, TrainingRun

RESUME = "Finished runs are kept; run the study again to resume."


def headline(status: Status) -> str:
    where, ago = f"process {status.process} on {status.host}", duration(status.age)
    going = f"({where}, for {duration(time.time() - status.began)})"
    return {
        "starting": f"starting: looking for cached runs {going}",
        "preparing": f"starting: preparing code and data {going}",
        "queued": f"starting: waiting for Ray, or for the specs before it {going}",
        "training": f"running {going}",
        "finished": f"finished {ago} ago",
        "interrupted": f"interrupted {ago} ago. {RESUME}",
        "stopped": f"stopped by an error {ago} ago: {status.error}",
        "killed": f"dead: {where} ended without a word {ago} ago. {RESUME}",
        "silent": f"probably dead: {where} has been silent for {ago}. {RESUME}",
    }[status.state]


def progress(status: Status) -> str:
    return status.summary if status.state == "training" else status.counts


def training_title(status: Status) -> str:
    return "Training" if status.state in ALIVE else "Were training"


def training_row(status: Status, run: TrainingRun) -> dict[str, str]:
    return {
        "run": run.label,
        "node": ", ".join(run.nodes),
        "time": duration(status.written - run.started),
        "epoch": "" if run.epoch is None else str(run.epoch),
        "dev score": "" if run.score is None else f"{run.metric} {run.score:.4g}",
        "id": run.run,
    }


def waiting_lines(status: Status) -> list[str]:
    waiting = status.waiting if status.state == "training" else {}
    return [
        f"{count:,} {'waits' if count == 1 else 'wait'} for {reason}" for reason, count in waiting.items()
    ]


def mishap_lines(status: Status) -> list[str]:
    return [f"{each.label} {each.status} (id {each.run}): {each.error}" for each in status.mishaps]


def duration(seconds: float) -> str:
    return str(timedelta(seconds=round(max(0, seconds))))
