"""What a process and a working folder of its own add to a run, with no Ray around it."""

import time
from collections.abc import Iterator
from contextlib import chdir, closing
from pathlib import Path

from rich.console import Console

from benchmarks.timing import Desk, Row, duration
from study.engine.isolation.runner import Runner
from study.engine.jobs import Task
from study.session.invocation import open_sessions
from study.session.training import workspace_of

JOB = 'import torch\n\ndef fit(params, seed):\n    return {"dev": {"score": seed}}\n'
RUNS, QUICK_RUNS = 100, 3


def seconds_a_run(scratch: Path, files: int, runs: int) -> float:
    project = Desk(scratch).folder / "work" / "project"
    for number in range(files):
        (project / f"part-{number // 50}").mkdir(parents=True, exist_ok=True)
        (project / f"part-{number // 50}" / f"{number}.txt").write_text("x" * 5000)
    (project / "job.py").write_text(JOB)
    with chdir(project):
        [session] = open_sessions([{"trainable": "job.py:fit", "metric": "score"}], [], Console())
        arm = session.plan.arms[0]
        task = Task.of([arm.run(session.plan.untuned[arm], 0)], {})
        with closing(Runner(workspace_of(session, Desk(scratch).folder))) as runner:
            runner.run(task, lambda event: None)  # the fork server imports torch
            start = time.monotonic()
            for _ in range(runs):
                runner.run(task, lambda event: None)
            return (time.monotonic() - start) / runs


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    for files in (20, 1900):
        seconds = seconds_a_run(scratch, files, QUICK_RUNS if quick else RUNS)
        yield Row(
            f"An empty run that imports torch, in a project of {files:,} files",
            duration(seconds),
            target="≤ 50 ms",
        )
