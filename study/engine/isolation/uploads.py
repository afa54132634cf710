"""Stores what an attempt's runs leave. Checkpoints go on a thread of their own, while the runs train on."""

import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path

from study.engine.isolation.request import CHECKPOINT
from study.store.archive import pack
from study.store.depot import Depot
from study.store.events import Accesses, Attachment, Checkpointed, Emit
from study.store.runs import new_artifacts_name, new_checkpoint_name
from study.support.filesystem import GivenUp


class Uploads:
    """Of one run. A checkpoint that waits for its turn is replaced by the next, so none pile up."""

    def __init__(self, run: str, folder: Path, depot: Depot, emit: Emit, accesses: Callable[[], Accesses]):
        self.run, self.folder, self.depot, self.emit, self.accesses = run, folder, depot, emit, accesses
        self._thread = ThreadPoolExecutor(1, "study-upload")
        self._upload: Future[Checkpointed | None] | None = None
        self._is_given_up = threading.Event()

    def advance(self) -> None:
        """Tell of the checkpoint that has arrived, and send the one that waits."""
        if self._upload and self._upload.done():
            upload, self._upload = self._upload, None
            if event := upload.result():
                self.emit(event)
        waiting = self.folder / CHECKPOINT
        if not self._upload and not self._is_given_up.is_set() and waiting.exists():
            taken = waiting.replace(waiting.with_suffix(".taken"))  # the run may write the next meanwhile
            self._upload = self._thread.submit(self._store_checkpoint, taken, self.accesses())

    def give_up_checkpoints(self) -> None:
        self._is_given_up.set()

    def finish_checkpoints(self) -> None:
        self.advance()
        while self._upload:
            wait([self._upload])
            self.advance()

    def store_artifacts(self, artifacts: Path) -> Attachment | None:
        archive = self.folder / "artifacts.zip"
        if not pack(artifacts, archive):
            return None
        attachment = self.depot.put(archive, new_artifacts_name(self.run))
        archive.unlink()
        return attachment

    def _store_checkpoint(self, file: Path, accesses: Accesses) -> Checkpointed | None:
        try:
            content = self.depot.put(file, new_checkpoint_name(self.run), self._proceed)
        except GivenUp:
            return None
        finally:
            file.unlink(missing_ok=True)
        return Checkpointed(self.run, content, accesses)

    def _proceed(self) -> None:
        if self._is_given_up.is_set():
            raise GivenUp
