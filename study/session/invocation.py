"""What `study run` does, from the specs to their tables and report."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from threading import Timer
from typing import TYPE_CHECKING, Any

from rich.console import Console

from study.engine.dispatcher import Work
from study.engine.progress import displayed
from study.errors import StudyError
from study.session import keep_cached
from study.session.pulse import ended
from study.session.reasons import retraining_line
from study.session.session import Overrides, Session, SpecSource
from study.session.training import Training
from study.store.writer import Writer
from study.support.imports import imported_meanwhile

if TYPE_CHECKING:
    from study.store.tables import Tables

SILENT_SECONDS = 10


def open_sessions(
    specs: Sequence[SpecSource],
    overrides: Overrides,
    console: Console,
    function: Callable[..., Any] | None = None,
    force: bool = False,
) -> list[Session]:
    """Every spec is checked before any trains."""
    sessions: list[Session] = []
    for spec in specs:
        names = [session.name for session in sessions]
        sessions.append(Session(spec, overrides, console, function, force, names))
        if sessions[-1].name in names:
            raise StudyError(f"{spec}: name: two of the specs would go by {sessions[-1].name}")
    for session in sessions if force else []:
        session.claim.forced = sessions[0].claim.forced  # what one of them trains again counts for all
    return sessions


def train(sessions: Sequence[Session], training: Training, keeps_cached: bool = False) -> list[Tables]:
    """Train what is missing, and write the tables. An interrupt still writes those of what has finished."""
    with ended([session.pulse for session in sessions]):
        return _train(sessions, training, keeps_cached)


def _train(sessions: Sequence[Session], training: Training, keeps_cached: bool) -> list[Tables]:
    writer, console = Writer(), sessions[0].console
    try:
        with ExitStack() as stopping, training:
            for session in sessions:
                session.open(writer)
            nodes = training.libraries_of_nodes()
            for session in sessions:
                session.nodes = nodes
                _look_up(session, training, keeps_cached, f"{session.name}: " if len(sessions) > 1 else "")
            if unfinished := [session for session in sessions if not session.planner.is_over]:
                with _said_if_slow("Preparing the code and data", console):
                    for session in unfinished:
                        training.prepare(session)
                with displayed([session.progress for session in unfinished], console):
                    training.train({session: session.work() for session in unfinished})
                stopping.enter_context(
                    imported_meanwhile("study.analysis.publish", "study.report.page", "seaborn")
                )
    except KeyboardInterrupt:
        for session in sessions:
            if hasattr(session, "progress") and session.progress.done:
                session.publish()
        raise
    return [session.publish() for session in sessions]


@contextmanager
def _said_if_slow(line: str, console: Console) -> Iterator[None]:
    timer = Timer(SILENT_SECONDS, console.print, [line])
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def present(sessions: Sequence[Session], tables: Sequence[Tables]) -> int:
    """Print the gains and write the report. Returns the exit code."""
    from study.report import print_gains

    console, failures = sessions[0].console, []
    for session, its in zip(sessions, tables, strict=True):
        if len(sessions) > 1:
            console.print(f"\n{session.name}", style="bold")
        if failure := session.streak.common_failure:
            console.print(f"\nStopped early: the first runs all failed alike.\n\n{failure.error}\n")
        else:
            print_gains(its, console)
        failures.append(_print_outcome(session, its))
    console.print(f"Report: {_write_reports(sessions, tables)}")
    return int(any(failures))


def _look_up(session: Session, training: Training, keeps_cached: bool, prefix: str) -> None:
    def train_one(work: Work) -> None:
        training.prepare(session)
        training.train({session: work}, is_watched=False)

    witness = keep_cached.declare(session) if keeps_cached else None
    session.look_up(prefix)
    if witness:
        keep_cached.check(session, *witness, train_one)
    if line := retraining_line(session.planner, session.cache):
        session.console.print(prefix + line)


def _print_outcome(session: Session, tables: Tables) -> bool:
    """Returns whether something went wrong."""
    console = session.console
    console.print(f"Runs: {session.progress.counts}")
    failed = [record for record in session.records if record.status == "failed"]
    if failed:
        console.print(
            f"Failed runs are tried again next time. Log: {session.folder.url}/logs/{failed[0].id}.log"
        )
    if changed := session.changed_while_in_use():
        console.print(
            f"{', '.join(changed)} changed while runs were reading it. Run the study again.", style="yellow"
        )
    console.print(f"Tables: {session.folder.url}")
    scored = tables.runs[tables.runs["status"] == "done"].groupby(["group", "variant"]).ngroups
    return bool(failed or changed) or scored < len(session.plan.arms)


def _write_reports(sessions: Sequence[Session], tables: Sequence[Tables]) -> Path:
    """Several studies get one joined report. One that has a report of its own keeps that up to date too."""
    from study.report import write_report

    for session, its in zip(sessions, tables, strict=True):
        if len(sessions) == 1 or (session.reports / session.name).listing(""):
            page = write_report([its], Path(session.plan.spec.reports).expanduser())
            if session.owner:
                session.owner.mark(session.reports / session.name)
    return (
        page if len(sessions) == 1 else write_report(tables, Path(sessions[0].plan.spec.reports).expanduser())
    )
