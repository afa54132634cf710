"""Does a job's tasks in this process. It is the same in a Tune actor, a Ray Train worker and `--debug`."""

import faulthandler
import os
import re
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from study.engine.jobs import Advanced, Checkpointed, Emit, Finished, Job, Task
from study.engine.logs import captured, explain, log_file, redact, without_plumbing
from study.engine.recorder import Recorder
from study.engine.seeding import seed_globals
from study.engine.workspace import Workspace
from study.protocol import Result
from study.support.gc_pause import uncollected
from study.trainables import loading

LOST_PEER = re.compile(r"gloo|NCCL|Connection (closed|reset) by peer|Dist(Network|Backend)Error")
SPOILS_PROCESS = re.compile(r"CUDA error|out of memory|MemoryError|can't allocate memory")
EXIT_GRACE_SECONDS = 3
IMPORT_SECONDS = 300  # the least that imports may take under a timeout


class WorkerSpent(Exception):
    """This process, or its group, cannot be trusted with another run."""


def run_job(job: Job, workspace: Workspace, emit: Emit, rank: int = 0, world_size: int = 1) -> None:
    for task in job.tasks:
        workspace.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        log = log_file(workspace.scratch, next(iter(task.run_ids.values())), rank)
        with tempfile.TemporaryDirectory(dir=workspace.scratch) as folder, captured(log) as read_log:
            Attempt(task, job, workspace, Path(folder), emit, rank, world_size).run_guarded(read_log)


class Attempt:
    def __init__(
        self,
        task: Task,
        job: Job,
        workspace: Workspace,
        folder: Path,
        emit: Emit,
        rank: int = 0,
        world_size: int = 1,
    ) -> None:
        self.task, self.workspace, self.emit = task, workspace, emit
        self.rank, self.world_size = rank, world_size
        self.checkpoint_seconds = 0 if job.in_trainer else workspace.checkpoint_seconds
        self.trainable = workspace.enter()
        self.settings = workspace.local_settings(task.settings)
        placement = {
            "inputs": workspace.local_inputs(task.prepared, job.shipments),
            "device": _device() if workspace.uses_gpu else "cpu",
            "rank": rank,
            "world_size": world_size,
        }
        self.recorders = {
            seed: Recorder(task, run_id, folder / run_id, **placement)
            for seed, run_id in task.run_ids.items()
        }

    def warm_up(self) -> None:
        with uncollected():
            self.trainable.warm_up(self.settings)
        for recorder in self.recorders.values():
            recorder.start_clock()

    def run(self) -> None:
        announced = time.monotonic()
        with closing(self._results()) as results:
            for seed, result in results:
                recorder = self.recorders[seed]
                if self.rank or recorder.is_over:
                    continue
                recorder.add(result)
                record = recorder.record
                if all(each.is_over for each in self.recorders.values()):
                    return
                if "dev" in result and (content := recorder.checkpoint(self.checkpoint_seconds)):
                    self.emit(Checkpointed(record.run_id, content))
                if record.epochs and time.monotonic() - announced > 1:
                    announced = time.monotonic()
                    value = record.epochs[-1][f"dev_{self.task.metric}"]
                    self.emit(Advanced(record.run_id, len(record.epochs), value))

    def run_guarded(self, read_log: Callable[[], str]) -> None:
        """Whatever happens, the driver learns the outcome or sees this worker die."""
        error, limit = "", self.task.timeout and self.task.timeout * len(self.recorders)

        def expire(where: str) -> None:
            self._finish(where, read_log(), ends_job=True)

        try:
            with _deadline(limit and max(limit, IMPORT_SECONDS), expire):
                self.warm_up()
            with _deadline(limit, expire):
                self.run()
        except BaseException as raised:  # sys.exit() included
            error = explain(raised)
            if self.world_size > 1 and LOST_PEER.search(error):
                raise  # another worker's fault; the driver tries again
            if len(self.recorders) > 1 and SPOILS_PROCESS.search(error):
                raise WorkerSpent from raised  # the driver tries these seeds again, one at a time
        stopped_early = bool(error) or any(recorder.is_over for recorder in self.recorders.values())
        is_spent = bool(SPOILS_PROCESS.search(error)) or (self.world_size > 1 and stopped_early)
        if error or not self.rank:
            self._finish(error, read_log(), is_spent)
        if is_spent:
            raise WorkerSpent

    def _results(self) -> Generator[tuple[int, Result], None, None]:
        contexts = {seed: recorder.context for seed, recorder in self.recorders.items()}
        if len(contexts) > 1:
            yield from self.trainable.fit_together(self.settings, contexts)
            return
        [(seed, context)] = contexts.items()
        seed_globals(seed)
        yield from ((seed, result) for result in self.trainable.fit(self.settings, seed, context))

    def _finish(self, error: str, log: str, ends_job: bool) -> None:
        home = next(iter(self.workspace.roots), self.workspace.folder)
        unforeseen = {} if self.workspace.shipment else loading.unforeseen_files(home)
        imports = {os.path.relpath(file, home): then for file, then in unforeseen.items()}
        for recorder in self.recorders.values():
            record, artifacts = recorder.close(error)
            record.log, record.error, record.imports = redact(record.log + log), redact(record.error), imports
            self.emit(Finished(record, artifacts, ends_job))


def _device() -> str:
    import torch

    return f"cuda:{torch.cuda.current_device()}" if torch.cuda.is_available() else "cpu"


@contextmanager
def _deadline(seconds: float | None, report: Callable[[str], Any]) -> Iterator[None]:
    """Report where this thread hangs, then end the process. Ending it needs no Python, which may be stuck."""
    if not seconds:
        yield
        return
    thread = threading.get_ident()

    def expire() -> None:
        frames: Mapping[int, Any] = sys._current_frames()
        where = "".join(traceback.format_list(without_plumbing(traceback.extract_stack(frames[thread]))))
        report(f"{where}TimeoutError: still running after train.timeout, {seconds:g} s")
        expired.set()

    timer, expired = threading.Timer(seconds, expire), threading.Event()
    timer.start()
    faulthandler.dump_traceback_later(seconds + EXIT_GRACE_SECONDS, exit=True, file=2)
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        if not expired.is_set():
            faulthandler.cancel_dump_traceback_later()
        else:
            threading.Event().wait()
