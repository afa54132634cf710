"""Follow the files in which a running program leaves its scores."""

import glob
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.trainables.command import formats
from study.trainables.command.reading import Reader, Row
from study.trainables.command.screen import Screen

LOG_SUFFIXES = (".log", ".txt", ".out")  # read like the program's output
LEAST_SECONDS_BETWEEN_LOOKS = 0.05
WAIT_FOR_EACH_SECOND_OF_READING = 20  # a file is read whole, so a large one is read less often


class ScoreFiles:
    def __init__(self, pattern: str, reader: Reader) -> None:
        self.pattern, self.reader = pattern, reader
        self._taken: dict[Path, list[Any]] = {}  # the lines or records already read, by file
        self._stamps: dict[Path, tuple[int, int]] = {}
        self._source: Path | None = None  # of the main score's history
        self._next_look = 0.0
        self._stale: set[Path] = set()

    def remove_old_files(self) -> None:
        """Drop what the project already held from the run's copy of it, lest the program append to that."""
        for file in self.files():
            with suppress(FileExistsError):
                file.mkdir()  # at an attempt to write there, the engine replaces a linked folder by a private one
            if file.parent.resolve().is_relative_to(Path.cwd()):
                file.unlink()
            else:
                self._stale.add(file)

    def files(self) -> list[Path]:
        """In the order in which they were written. A folder stands for the TensorBoard events below it."""
        found: list[Path] = []
        for name in glob.glob(self.pattern, recursive=True):  # noqa: PTH207 (the pattern may be absolute)
            found += Path(name).rglob("[!.]*tfevents*") if Path(name).is_dir() else [Path(name)]
        fresh = [file for file in set(found) - self._stale if _stamp(file)]
        return sorted(fresh, key=lambda file: ((_stamp(file) or [0])[0], len(str(file)), file))

    def new_rows(self, is_finished: bool) -> Iterator[Row]:
        if not is_finished and time.monotonic() < self._next_look:
            return
        started = time.process_time()
        news = [(file, record) for file in self.files() for record in self._news(file, is_finished)]
        wait = (time.process_time() - started) * WAIT_FOR_EACH_SECOND_OF_READING
        self._next_look = time.monotonic() + max(wait, LEAST_SECONDS_BETWEEN_LOOKS)
        if all(_holds_events(file) for file, _ in news):
            news.sort(key=lambda pair: pair[1]["wall time"])
        for file, record in news:
            if isinstance(record, str):
                row = self.reader.line(record)
            else:
                row = self.reader.record(record, is_one_scalar=_holds_events(file))
            if self.reader.main in row.scores:
                self._check_single_history(file)
            yield row

    def _news(self, file: Path, is_finished: bool) -> list[Any]:
        stamp = _stamp(file)
        if stamp is None or (stamp == self._stamps.get(file) and not is_finished):
            return []
        self._stamps[file] = stamp
        try:
            records = self._records(file, is_finished)
        except FileNotFoundError:
            return []  # a checkpoint that has just been rotated away
        except StudyError as error:
            raise StudyError(f"{file}: {error}") from None
        taken = self._taken.get(file, [])
        if file.suffix == ".json" and not taken:  # each checkpoint's file repeats the history so far
            repeated = [old for old in self._taken.values() if len(records) > 1 and _agree(old, records)]
            taken = max(repeated, key=len, default=[])
        if not _agree(taken, records):
            raise StudyError(f"{file} was overwritten with other scores; name a file that keeps each epoch's")
        if len(records) > len(taken):
            self._taken[file] = records
        return records[len(taken) :]

    def _records(self, file: Path, is_finished: bool) -> list[Any]:
        if _holds_events(file):
            from study.trainables.command.tensorboard import event_records  # loads protobuf

            return event_records(file, self.reader)
        content, suffix = file.read_bytes(), file.suffix.lower()
        if not is_finished and suffix != ".json":
            content = content[: content.rfind(b"\n") + 1]  # the last line may be half written
        if suffix in LOG_SUFFIXES:
            return list(Screen().feed(content + b"\n"))
        text = content.decode("utf-8-sig", errors="replace")
        if suffix in (".csv", ".tsv"):
            return formats.csv_records(text, self.reader, is_finished)
        return formats.json_records(text, self.reader, is_finished, is_rewritten=suffix == ".json")

    def _check_single_history(self, file: Path) -> None:
        """Two trainings, such as two folds, must not pass for the epochs of one."""
        if self._source not in (None, file) and len(self._taken[file]) > 1:
            assert self._source
            if not _agree(self._taken[self._source], self._taken[file]):
                raise StudyError(
                    f"both {self._source} and {file} hold {self.reader.main}; make read_from name one"
                )
        self._source = file


def _holds_events(file: Path) -> bool:
    return "tfevents" in file.name


def _agree(one: list[Any], other: list[Any]) -> bool:
    """Whether one is the start of the other. Compared as text, in which nan equals nan."""
    return repr(one[: len(other)]) == repr(other[: len(one)])


def _stamp(file: Path) -> tuple[int, int] | None:
    try:
        status = file.stat()
    except FileNotFoundError:
        return None
    return status.st_mtime_ns, status.st_size
