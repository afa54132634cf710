"""Stores one study's events as they come, and makes a record of each run's."""

import time
from dataclasses import asdict, dataclass, field

from study.engine.isolation.output import CUT, KEPT_BYTES
from study.store import running
from study.store.events import Accesses, Checkpointed, Epoch, Finished, Outcome
from study.store.filesystem import Folder
from study.store.records import Checkpoint, Curve, Record, Usage, curve_of
from study.store.writer import Writer
from study.support.files import digest
from study.trainables.cache import Cache
from study.trainables.runs import Run

FLUSH_SECONDS = 2


@dataclass
class Reported:
    """What a run has reported so far."""

    run: Run
    pieces: running.Pieces
    epochs: list[Epoch] = field(default_factory=list)
    curve: Curve = field(default_factory=list)
    output: str = ""
    is_pruned: bool = False
    has_checkpointed: bool = False
    resumed_from: Usage | None = None
    nodes: list[str] = field(default_factory=list)  # while it trains
    started: float = 0
    has_died: bool = False
    printed: int = 0
    unstored: running.Piece | None = None
    flushed: float = field(default_factory=time.monotonic)


class Committer:
    def __init__(self, cache: Cache, folder: Folder, writer: Writer, reuses_results: bool = True) -> None:
        self.cache, self.folder, self.writer, self.reuses_results = cache, folder, writer, reuses_results
        self.store, self.program = cache.store, cache.validity.program
        self.committed: set[str] = set()  # records
        self._reported: dict[str, Reported] = {}
        self._checkpoints = {run: (each.used, each.written) for run, each in self.store.checkpoints().items()}
        self._left = running.RunningReader(folder)
        self._left_output = {run: (piece.output, piece.printed) for run, piece in self._left.read().items()}

    @property
    def unfinished(self) -> list[Reported]:
        return list(self._reported.values())

    def finished_elsewhere(self, run: Run) -> Record | None:
        """Another study's result. This invocation's studies may have one that is still being written."""
        self.writer.wait_for(run.id)
        return self.cache.find([run]).get(run.id) if self.reuses_results else None

    def begin(self, run: Run) -> str:
        """Returns the name of the checkpoint to go on from, if there is one that is still valid."""
        earlier = self._reported.get(run.id)
        number = earlier.pieces.number if earlier else self._left.numbers.get(run.id, 0)
        self._reported[run.id] = reported = Reported(run, running.Pieces(run.id, number))
        if earlier:
            reported.output, reported.printed = earlier.output, earlier.printed
            reported.has_checkpointed = earlier.has_checkpointed
        elif run.id in self._left_output:
            reported.output, reported.printed = self._left_output.pop(run.id)
            self._remark(reported, "the study was stopped here, and started again")
        if run.id not in self._checkpoints:
            return ""
        if self.cache.validity.objections(run, *self._checkpoints[run.id], self.cache.first_stage_id(run)):
            return ""
        self.writer.wait_for(run.id)
        reported.resumed_from = self._checkpoints[run.id][0]
        return self.store.checkpoint_name(run.id)

    def start(self, run: Run, nodes: list[str]) -> None:
        reported = self._reported[run.id]
        reported.nodes, reported.started = nodes, time.time()
        self._piece(reported)

    def lose(self, run: Run, cause: str) -> None:
        """It waits for another attempt."""
        reported = self._reported[run.id]
        reported.nodes, reported.has_died = [], True
        self._remark(reported, f"{cause}; it is tried again")

    def add_epoch(self, run: Run, epoch: Epoch) -> Curve | None:
        """Returns the run's curve if the epoch has added to it."""
        reported = self._reported[run.id]
        if reported.is_pruned:
            return None
        if reported.epochs and reported.epochs[-1]["epoch"] == epoch["epoch"]:
            reported.epochs.pop()
        reported.epochs.append(epoch)
        self._piece(reported).epochs.append(epoch)
        points = curve_of([epoch], run.configuration.metric.name)
        if not points or (reported.curve and reported.curve[-1][0] == points[0][0]):
            return None
        reported.curve += points
        return reported.curve

    def add_output(self, run: Run, text: str) -> None:
        reported = self._reported[run.id]
        reported.output, reported.printed = _end_of(reported.output + text), reported.printed + len(text)
        self._piece(reported).output = _end_of(self._piece(reported).output + text)

    def output(self, run: Run) -> str:
        return self._reported[run.id].output

    def prune(self, run: Run) -> None:
        """The run ends with the epochs that it has now, however far it gets before it hears of this."""
        self._reported[run.id].is_pruned = True

    def checkpoint(self, run: Run, event: Checkpointed) -> None:
        self.program.check_inputs_unchanged()
        used, now = self._usage(run, event.accesses), time.time()
        self._checkpoints[run.id], self._reported[run.id].has_checkpointed = (used, now), True
        checkpoint = Checkpoint(content=event.content, used=used, written=now, search=run.search)
        self.writer.submit(self.store.write_checkpoint, run.id, checkpoint, topic=run.id)

    def finish(self, run: Run, event: Finished) -> Record:
        self.program.check_inputs_unchanged()
        used = self._usage(run, event.accesses)
        reported = self._reported.pop(run.id)
        outcome = _pruned(reported, event.outcome) if reported.is_pruned else event.outcome
        ending = [outcome.status, len(reported.epochs)] if reported.is_pruned else outcome.status == "failed"
        version = digest([used.model_dump(), self.cache.validity.claim.forced, ending])[:8]
        record = Record(
            run=run.id,
            version=version,
            epochs=reported.epochs,
            used=used,
            finished=time.time(),
            artifacts=event.artifacts,
            **asdict(outcome),
        )
        output, summary = reported.output.rstrip(), _end_of(record.summary())
        log = f"{output}\n{summary}" if output else summary
        self.writer.submit(self.store.commit, record, log, event.examples, topic=run.id)
        # A failed run keeps its checkpoint, unless that checkpoint led nowhere.
        if run.id in self._checkpoints and not (record.status == "failed" and reported.has_checkpointed):
            del self._checkpoints[run.id]
            self.writer.submit(self.store.remove_checkpoint, run.id)
        if reported.pieces.number:
            self.writer.submit(running.clear_running, self.folder, run.id)
        self.committed.add(record.id)
        self.cache.use(record)
        return record

    def flush(self, older_than: float = FLUSH_SECONDS) -> None:
        """Store what unfinished runs have reported."""
        for reported in self._reported.values():
            if reported.unstored and time.monotonic() - reported.flushed >= older_than:
                piece, reported.unstored, reported.flushed = reported.unstored, None, time.monotonic()
                piece.printed = reported.printed
                piece.is_whole = reported.pieces.needs_whole or len(piece.output) > KEPT_BYTES
                if piece.is_whole:
                    piece.output, piece.epochs = reported.output, running.thinned(reported.epochs)
                name, content = reported.pieces.add(piece)
                self.writer.submit(running.write_piece, self.folder, name, content, piece.is_whole)

    def _remark(self, reported: Reported, remark: str) -> None:
        self.add_output(reported.run, f"\n[{remark}]\n")

    def _usage(self, run: Run, accesses: Accesses) -> Usage:
        """What a run read before its checkpoint counts, though it may not have read it again."""
        used = self.program.usage(run.configuration, accesses, self.cache.first_stage_id(run))
        if earlier := self._reported[run.id].resumed_from:
            used.files = earlier.files | used.files
        return used

    def _piece(self, reported: Reported) -> running.Piece:
        run = reported.run
        reported.unstored = reported.unstored or running.Piece(
            label=run.label,
            arm=run.arm,
            seed=None if run.search else run.seed,
            metric=run.configuration.metric.name,
        )
        return reported.unstored


def _pruned(reported: Reported, outcome: Outcome) -> Outcome:
    metric = reported.run.configuration.metric
    epoch, value = (max if metric.mode == "max" else min)(reported.curve, key=lambda point: point[1])
    scores = {"dev": {metric.name: value}}
    return Outcome(
        "pruned", "", epoch, scores, seconds=outcome.seconds, workers=outcome.workers, node=outcome.node
    )


def _end_of(text: str) -> str:
    return text if len(text) <= KEPT_BYTES + len(CUT) else CUT + text[-KEPT_BYTES:]
