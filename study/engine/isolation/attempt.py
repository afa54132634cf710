"""Supervises one task's process, and turns what it leaves into events."""

import json
import os
import pickle
import re
import signal
import time
from collections.abc import Callable, Container
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, Protocol

from study.engine.isolation import request as files
from study.engine.isolation.output import KEPT_BYTES, Follower, as_traceback
from study.engine.isolation.processes import end_group, signal_group
from study.engine.isolation.run_process import SHOW_STACK
from study.engine.isolation.uploads import Uploads
from study.engine.isolation.write_guard import WriteGuard
from study.engine.jobs import Task
from study.store.depot import Depot
from study.store.events import Accesses, Died, Emit, Finished, Outcome, Printed, Scored

TICK_SECONDS = 0.05
PRINT_SECONDS = 1
GRACE_SECONDS = 3  # between asking a process to end and killing it
LINGER_SECONDS = 30  # for exit handlers and threads, once the outcome is there
IMPORT_SECONDS = 300  # the least that imports may take under a timeout
LOST_PEER = re.compile(r"gloo|NCCL|Connection (closed|reset) by peer|Dist(Network|Backend)Error")


class Ranks(Protocol):
    """The workers that train one run together."""

    rank: int

    def gather(self, value: Any) -> list[Any]:
        """Every rank's value. All of them must call it in step."""


class Alone:
    rank = 0

    def gather(self, value: Any) -> list[Any]:
        return [value]


@dataclass(frozen=True)
class State:
    """Of one rank's process."""

    exit_code: int | None = None
    outcome: Outcome | None = None  # its first run's
    timeout: str = ""
    is_unwanted: bool = False
    overwrites: str = ""  # a file of the user's that it was about to write

    @property
    def ends_all(self) -> bool:
        ended_badly = self.exit_code is not None and (not self.outcome or self.outcome.status != "done")
        return ended_badly or self.is_unwanted or bool(self.timeout or self.overwrites)


class Attempt:
    def __init__(
        self,
        task: Task,
        folder: Path,
        emit: Emit,
        clean: Callable[[str], str],
        accesses: Callable[[], Accesses],
        ranks: Ranks,
        depot: Depot,
    ) -> None:
        """`clean` takes secrets and scratch paths out of a text."""
        self.task, self.folder, self.clean, self.accesses, self.ranks = task, folder, clean, accesses, ranks
        self.emit: Emit = emit if ranks.rank == 0 else lambda event: None
        self.runs = list(task.run_ids.values())
        self._output = Follower(folder / files.OUTPUT, KEPT_BYTES)
        self._epochs = {run: Follower(folder / run / files.EPOCHS) for run in self.runs}
        uploaded = self.runs if ranks.rank == 0 else []
        self._uploads = {run: Uploads(run, folder / run, depot, self.emit, accesses) for run in uploaded}
        self._began = self._printed = time.time()
        self._exit_code: int | None = None
        self._states: list[State] = []

    def supervise(self, server: Connection, unwanted: Container[str], guard: WriteGuard) -> None:
        """Until the process and all that it started are gone. A run that turns up in `unwanted` is stopped."""
        server.send(str(self.folder))
        process, self._began = server.recv(), time.time()
        try:
            while not self._is_over():
                if self._exit_code is not None:
                    time.sleep(TICK_SECONDS)
                elif server.poll(TICK_SECONDS):
                    self._exit_code = server.recv()
                elif self._age(Path(self.runs[-1], files.OUTCOME)) > LINGER_SECONDS:
                    end_group(process, GRACE_SECONDS)
                self._pass_on()
                state = self._state(process, any(run in unwanted for run in self.runs))
                self._states = self.ranks.gather(replace(state, overwrites=guard.held_up(process)))
        finally:
            if self._exit_code is None:
                end_group(process, GRACE_SECONDS)
            signal_group(process, signal.SIGKILL)
        if self._exit_code is None:
            server.recv()
        self._pass_on(to_the_end=True)
        self._states = self.ranks.gather(
            replace(self._states[self.ranks.rank], outcome=self._outcome(self.runs[0]))
        )

    @property
    def overwritten(self) -> str:
        return next((each.overwrites for each in self._states if each.overwrites), "")

    def conclude(self, add_artifacts: Callable[[Path], None]) -> None:
        accesses = self.accesses()
        verdicts = {run: self._verdict(run) for run in self.runs}  # before uploads add to the time taken
        for run, outcome in verdicts.items() if self.ranks.rank == 0 else ():
            uploads = self._uploads[run]
            if isinstance(outcome, Outcome) and outcome.status != "failed":
                uploads.give_up_checkpoints()
            uploads.finish_checkpoints()
            if isinstance(outcome, Died):
                self.emit(outcome)
                continue
            outcome.error = self.clean(outcome.error)
            if outcome.status != "done" or not self.task.final:
                self.emit(Finished(run, outcome, accesses))
                continue
            examples, artifacts = self.folder / run / files.EXAMPLES, self.folder / run / files.ARTIFACTS
            add_artifacts(artifacts)
            self.emit(
                Finished(
                    run,
                    outcome,
                    accesses,
                    examples.read_bytes() if examples.exists() else b"",
                    uploads.store_artifacts(artifacts),
                )
            )

    def finish_checkpoints(self) -> None:
        for uploads in self._uploads.values():
            uploads.finish_checkpoints()

    def _is_over(self) -> bool:
        states = self._states
        return bool(states) and (
            any(each.ends_all for each in states) or all(each.exit_code is not None for each in states)
        )

    def _state(self, process: int, is_unwanted: bool) -> State:
        if self._exit_code is not None:
            return State(self._exit_code, self._outcome(self.runs[0]))
        if self.task.timeout and not self._outcome(self.runs[0]):
            limit = self.task.timeout * len(self.runs)
            is_loading = not (self.folder / files.STARTED).exists()
            loads_too_long = is_loading and time.time() - self._began > max(limit, IMPORT_SECONDS)
            if loads_too_long or self._age(files.STARTED) > limit:
                return State(
                    timeout=f"{self._stack(process)}TimeoutError: still running after train.timeout, {limit:g} s"
                )
        return State(is_unwanted=is_unwanted)

    def _verdict(self, run: str) -> Outcome | Died:
        """Another rank's error or death often shows on rank 0 as a lost connection."""
        states, own = self._states, self._outcome(run)
        unfinished = Outcome(seconds=self._age(files.STARTED) / len(self.runs), workers=len(states))
        errors = [
            each.outcome.error for each in states[1:] if each.outcome and each.outcome.status == "failed"
        ]
        errors = [each.timeout for each in states if each.timeout] + [
            e for e in errors if not LOST_PEER.search(e)
        ]
        if states[0].is_unwanted:
            return replace(unfinished, status="pruned")
        if self.overwritten:
            return Died(run, f"It was about to write to your file {self.overwritten}")
        if errors:
            return replace(unfinished, status="failed", error=errors[0])
        if own and own.status == "failed" and len(self.runs) > 1:
            return Died(run, f"{self.clean(own.error)}\nIt failed while training together with other seeds")
        if own and not (own.status == "failed" and len(states) > 1 and LOST_PEER.search(own.error)):
            return own
        code = next((each.exit_code for each in states if each.exit_code is not None and not each.outcome), 0)
        if code == -signal.SIGKILL:
            return Died(
                run, "Its process was killed, most likely because the machine ran out of memory", True
            )
        return Died(
            run, f"Its process ended with {signal.strsignal(-code) if code < 0 else f'exit code {code}'}"
        )

    def _pass_on(self, to_the_end: bool = False) -> None:
        if to_the_end or time.time() - self._printed > PRINT_SECONDS:
            self._printed = time.time()
            text = self.clean(self._output.read(to_the_end))
            for run in self.runs if text else []:
                self.emit(Printed(run, text))
        for run in self.runs:
            if lines := self._epochs[run].read().splitlines():
                self.emit(Scored(run, json.loads(f"[{','.join(lines)}]")))
        for run, uploads in self._uploads.items():
            if (outcome := self._outcome(run)) and outcome.status != "failed":
                uploads.give_up_checkpoints()
            uploads.advance()

    def _outcome(self, run: str) -> Outcome | None:
        file = self.folder / run / files.OUTCOME
        return pickle.loads(file.read_bytes()) if file.exists() else None

    def _age(self, name: str | Path) -> float:
        """Zero for a file that is not there."""
        with suppress(FileNotFoundError):
            return max(0.0, time.time() - (self.folder / name).stat().st_mtime)
        return 0.0

    def _stack(self, process: int) -> str:
        with suppress(ProcessLookupError):
            os.kill(process, SHOW_STACK)
        time.sleep(0.2)
        return as_traceback(Follower(self.folder / files.STACK).read())
