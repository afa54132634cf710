"""Train what some studies lack, on one start of Ray."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import TYPE_CHECKING, Any

from study.engine import cluster, trackers
from study.engine.dispatcher import Dispatcher, Work
from study.engine.isolation.launcher import Launcher
from study.engine.workspace import Workspace
from study.session.session import Session
from study.store.depot import Depot
from study.support import provenance

if TYPE_CHECKING:
    from study.engine.survey import Survey


class Training(ExitStack):
    """Ray starts when it is first needed, and stops when this is left."""

    def __init__(self, address: str | None, callbacks: Sequence[Any] = ()) -> None:
        super().__init__()
        self.address, self.callbacks, self.is_remote = address, callbacks, cluster.is_remote(address)
        # It goes after Ray, whose workers write to it. A cluster's may outlast us by a moment.
        self.scratch = Path(
            self.enter_context(TemporaryDirectory(prefix="study-", ignore_cleanup_errors=True))
        ).resolve()
        self._workspaces: dict[Session, Workspace] = {}

    def libraries_of_nodes(self) -> list[Mapping[str, str]]:
        if not self.is_remote:
            return []
        return [node.libraries for node in self._survey.nodes() if not node.fault]

    def prepare(self, session: Session) -> None:
        """Bad data shows here, before Ray starts, and the slow libraries load while it does."""
        trackers.check_installed(session.plan.spec.log_to)
        if session not in self._workspaces:
            self._workspaces[session] = workspace = workspace_of(session, self.scratch, self.is_remote)
            if not self.is_remote:
                self.enter_context(closing(Launcher(workspace)))

    def train(self, work: dict[Session, Work], is_watched: bool = True) -> None:
        """Studies that ask for the same resources share workers; others follow one another."""
        for resources in dict.fromkeys(session.plan.spec.resources for session in work):
            sessions = [session for session in work if session.plan.spec.resources == resources]
            is_logged = self.callbacks or any(session.plan.spec.log_to for session in sessions)
            dispatcher = Dispatcher([work[session] for session in sessions], may_share_jobs=not is_logged)
            try:
                nodes = self._run(dispatcher, sessions, is_watched)
            finally:
                for study in dispatcher.studies:
                    study.committer.flush(older_than=0)
                    study.committer.writer.flush()
            for session in sessions:
                session.claim.hardware = provenance.hardware(nodes)
                session.pulse.tick(at_once=True)

    def _run(
        self, dispatcher: Dispatcher, sessions: list[Session], is_watched: bool
    ) -> list[dict[str, float]]:
        def tick() -> None:
            for session in sessions if is_watched else []:
                session.tick()

        survey = self._survey
        # Only now are the variables set which Ray reads at import.
        from study.engine.relay import relayed
        from study.engine.tune import run_on_tune

        workspaces = [self._workspaces[session] for session in sessions]
        logged = [
            trackers.callback(name, session.name, _local_folder(session))
            for session in (sessions if is_watched else [])
            for name in session.plan.spec.log_to
        ]
        resources = sessions[0].plan.spec.resources
        with relayed(workspaces, [session.store.folder for session in sessions]) as connected:
            return run_on_tune(dispatcher, connected, resources, survey, tick, [*self.callbacks, *logged])

    @cached_property
    def _survey(self) -> Survey:
        """It starts or joins Ray."""
        self.enter_context(cluster.connected(self.address))
        from study.engine.survey import Survey

        return Survey(self.is_remote)


def _local_folder(session: Session) -> Path:
    return Path((session.folder if session.folder.is_local else session.reports / session.name).root)


def workspace_of(session: Session, scratch: Path, is_remote: bool = False) -> Workspace:
    plan, program = session.plan, session.plan.program
    references = [run.configuration for runs in plan.references.values() for run in runs.values()]
    stages = [stage.first_stage for stage in plan.untuned.values() if stage.first_stage]
    configurations = [*plan.untuned.values(), *references, *stages]
    for configuration in configurations:
        program.trainable.prepare(configuration.settings)
    for configuration in plan.untuned.values():
        program.trainable.describe(configuration.settings)  # the tables need the data as it is now
    program.check_identity_unchanged()
    program.freeze(Path(mkdtemp(prefix="snapshot-", dir=scratch)))
    resources, store = plan.spec.resources, session.store.folder
    depot = Depot(store.root if store.is_local else store.url)
    return Workspace.of(
        program,
        configurations,
        scratch,
        depot,
        math.ceil(resources.cpu),
        resources.checkpoint_seconds,
        is_remote,
    )
