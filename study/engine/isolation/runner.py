"""Does one study's tasks on this machine, one after another. It is the same under Tune, Ray Train and `--debug`."""

import os
import pickle
import shutil
import tempfile
from collections.abc import Container, Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from study.engine.isolation.accesses import accesses_of
from study.engine.isolation.attempt import Alone, Attempt, Ranks
from study.engine.isolation.launcher import Launcher, surroundings
from study.engine.isolation.output import KEPT_BYTES, Follower
from study.engine.isolation.request import ACCESSES, OUTPUT, REQUEST, RESUME, Request
from study.engine.isolation.working_copy import Traces, WorkingCopy
from study.engine.isolation.write_guard import WriteGuard
from study.engine.jobs import Task
from study.engine.workspace import Workspace
from study.errors import StudyError
from study.protocol import Entry
from study.store.events import Accesses, Died, Emit, Started, Unstorable
from study.support import machine
from study.support.masking import Redactor
from study.trainables.function import Function

SET_BY_RAY = ("CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME")


@dataclass(frozen=True)
class Membership:
    """A run's place among the workers that train it together."""

    ranks: Ranks = field(default_factory=Alone)
    world_size: int = 1
    device: str = "cuda:0"
    backend: str = ""
    variables: Mapping[str, str] = field(default_factory=dict)  # where its group meets
    node_id: str = ""


class Runner:
    def __init__(self, workspace: Workspace, interactive: bool = False) -> None:
        self.workspace, self.interactive = workspace, interactive
        self._launcher: Launcher | None = None
        self._traces = Traces()  # as of the latest look

    def run(
        self, task: Task, emit: Emit, unwanted: Container[str] = (), member: Membership | None = None
    ) -> None:
        """Each of the task's runs ends in one `Finished` or `Died`, unless the storage fails."""
        try:
            self._run(task, emit, unwanted, member or Membership())
        except StudyError as error:
            self.close()
            emit(Unstorable(next(iter(task.run_ids.values())), str(error)))

    def _run(self, task: Task, emit: Emit, unwanted: Container[str], member: Membership) -> None:
        launcher = self._launcher or self._connect()
        linked = self._copy.linked_files() if self._copy else {}
        folder = Path(tempfile.mkdtemp(prefix="attempt-", dir=self._scratch))
        # Ranks on one machine share a folder, as they would under torchrun: one saves what the others load.
        places = member.ranks.gather((machine.name(), self._copy.root if self._copy else ""))
        root = next(
            root for host, root in places if host == machine.name() and (not root or Path(root).exists())
        )
        node_ids = sorted(set(member.ranks.gather(member.node_id)))
        roots = [root, launcher.preload_root] if root else []
        request = self._request(task, member, root, folder)
        (folder / REQUEST).write_bytes(pickle.dumps(request))
        for run in task.run_ids.values():
            if member.ranks.rank == 0:
                emit(Started(run, list(dict.fromkeys(host for host, _ in places)), node_ids))
            (folder / run).mkdir()
            if checkpoint := task.checkpoints.get(run):
                self.workspace.depot.get(checkpoint, resume := folder / run / RESUME)
                if len(set(member.ranks.gather(resume.stat().st_size))) > 1:
                    resume.unlink()  # it was replaced meanwhile, and ranks must start alike
        redact = Redactor(task.settings, request.surroundings.environment)

        def clean(text: str) -> str:
            for each in roots:
                text = text.replace(each, "")
            return redact(text)

        logs = [launcher.folder / ACCESSES, folder / ACCESSES]

        def accesses() -> Accesses:
            self._traces = self._copy.traces() if self._copy else Traces()
            return accesses_of(logs, self._traces, roots)

        attempt = Attempt(task, folder, emit, clean, accesses, member.ranks, self.workspace.depot)
        try:
            with closing(WriteGuard(linked)) as guard:
                attempt.supervise(launcher.connection, unwanted, guard)
        except EOFError, ConnectionError:
            last_words = clean(Follower(launcher.folder / OUTPUT, KEPT_BYTES).read(to_the_end=True))
            attempt.finish_checkpoints()
            self.close()
            for run in task.run_ids.values():
                emit(Died(run, f"{last_words}The process that it was forked from has ended"))
            return
        if self._copy and attempt.overwritten:
            self._copy.note_overwritten(attempt.overwritten)
        attempt.conclude(self._keep_written_files)
        shutil.rmtree(folder, ignore_errors=True)
        try:
            if self._copy:
                self._copy.restore(self._traces)
        except OSError:  # the run has left something in a state that we cannot undo
            self.close()

    def close(self) -> None:
        if self._launcher:
            self._launcher.close()
            self._launcher = None
            shutil.rmtree(self._scratch, ignore_errors=True)

    def _connect(self) -> Launcher:
        workspace = self.workspace
        workspace.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._scratch = Path(tempfile.mkdtemp(prefix="worker-", dir=workspace.scratch)).resolve()
        self._launcher = Launcher(workspace, self._scratch, self.interactive)
        self._copy = WorkingCopy(workspace, self._scratch / "project") if workspace.snapshot else None
        return self._launcher

    def _keep_written_files(self, artifacts: Path) -> None:
        if self._copy:
            self._copy.move_to(artifacts, self._traces.written)

    def _request(self, task: Task, member: Membership, root: str, folder: Path) -> Request:
        workspace = self.workspace
        assert self._launcher

        def in_copy(entry: str) -> str:
            module, _, name = entry.rpartition(":")
            if module.endswith(".py") and Path(module).stem in workspace.preload:
                return f"{Path(module).stem}:{name}"
            return root + entry if entry.startswith("/") else entry

        trainable = workspace.trainable
        if isinstance(trainable, Function):
            trainable = replace(trainable, entry=in_copy(trainable.entry))
        place = surroundings(workspace, root, folder, tuple(task.named), (self._launcher.preload_root,))
        placed = {name: os.environ[name] for name in SET_BY_RAY if name in os.environ}
        hidden = {} if workspace.uses_gpu else {"CUDA_VISIBLE_DEVICES": ""}
        return Request(
            surroundings=replace(
                place, environment={**place.environment, **placed, **hidden, **member.variables}
            ),
            trainable=in_copy(trainable) if isinstance(trainable, str) else trainable,
            settings={
                key: Entry(in_copy(value)) if isinstance(value, Entry) else value
                for key, value in task.settings.items()
            },
            metric=task.metric,
            mode=task.mode,
            final=task.final,
            run_ids=task.run_ids,
            inputs={
                **{name: Path(f"{root}{path}") for name, path in workspace.inputs.items()},
                **task.prepared,
                **{name: workspace.depot.artifacts(archive) for name, archive in task.stored.items()},
            },
            checkpoint_seconds=workspace.checkpoint_seconds,
            device=member.device if workspace.uses_gpu else "cpu",
            rank=member.ranks.rank,
            world_size=member.world_size,
            backend=member.backend,
            interactive=self.interactive,
            scoring={metric: in_copy(entry) for metric, entry in task.scoring.items()},
            folds=task.folds,
            fold=task.fold,
        )
