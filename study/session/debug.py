"""`--debug`: the baseline's first seed as the study would train it, but on the terminal, with nothing stored."""

import math
import shutil
from contextlib import closing
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from study.engine.isolation.runner import Runner
from study.engine.jobs import Task
from study.session.session import Session
from study.session.training import workspace_of
from study.store.archive import unpack
from study.store.depot import Depot
from study.store.events import Died, Event, Finished, Scored, Unstorable
from study.store.records import Record


def debug(session: Session) -> bool:
    """Returns whether the run finished."""
    plan, arm, first_stage = session.plan, session.plan.arms[0], dict[str, Path]()
    with TemporaryDirectory(prefix="study-debug-", ignore_cleanup_errors=True) as scratch:
        workspace = workspace_of(session, Path(scratch).resolve())
        workspace = replace(workspace, depot=Depot(scratch), checkpoint_seconds=math.inf)
        has_gpu = plan.spec.resources.gpu != 0 and bool(
            shutil.which("nvidia-smi") or shutil.which("rocm-smi")
        )
        with closing(Runner(replace(workspace, uses_gpu=has_gpu), interactive=True)) as runner:
            for run in arm.run(plan.untuned[arm].by_fold[0], plan.spec.seeds[0]).with_stages():
                session.console.print(f"{run.label}, on this terminal; nothing is stored")
                events: list[Event] = []
                prepared = plan.program.prepare(run.configuration.settings) | first_stage
                runner.run(replace(Task.of([run], prepared), timeout=None), events.append)
                if not _print_end(session, events):
                    return False
                if isinstance(end := events[-1], Finished) and end.artifacts:
                    first_stage = {"first_stage": Path(scratch, run.id)}
                    unpack(Path(scratch, "results", run.id, end.artifacts.name), first_stage["first_stage"])
    return True


def _print_end(session: Session, events: list[Event]) -> bool:
    end = events[-1]
    if isinstance(end, Died | Unstorable):
        session.console.print(end.cause)
        return False
    assert isinstance(end, Finished)
    epochs = {
        epoch["epoch"]: epoch for event in events if isinstance(event, Scored) for epoch in event.epochs
    }
    session.console.print(
        Record(run=end.run, epochs=list(epochs.values()), **asdict(end.outcome)).summary(), end=""
    )
    return end.outcome.status == "done"
