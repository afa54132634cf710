"""One run of a command, from its start to its results."""

import shlex
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from study.errors import StudyError
from study.protocol import Context, Result
from study.trainables.command.best_test import ScoreHistory
from study.trainables.command.epochs import Epochs, by_split
from study.trainables.command.process import Process
from study.trainables.command.reading import Reader, Row
from study.trainables.command.score_files import ScoreFiles
from study.trainables.command.screen import Screen

SHOWN_NAMES = 30


def run(
    words: Sequence[str],
    false_options: Sequence[str],
    reader: Reader,
    files: ScoreFiles | None,
    context: Context,
) -> Iterator[Result]:
    print("$", shlex.join(words), flush=True)
    if files:
        files.remove_old_files()
    screen = Screen()
    with closing(Process(words, false_options)) as process:
        try:
            yield from results(_rows(process, screen, reader, files), reader, context)
        except StudyError as error:
            raise StudyError(f"{error}. {screen.last_lines()}") from None


def results(rows: Iterator[Row], reader: Reader, context: Context) -> Iterator[Result]:
    epochs = Epochs(reader.main, reader.read, may_wait=context.final)
    history = ScoreHistory(reader.main, context.mode)
    info: dict[str, Any] = {}
    for row in rows:
        history.add(row)
        info |= {key: value for key, value in row.scores.items() if key.startswith("info.")}
        for result in epochs.add(row):
            yield result | by_split(info)
    for result in epochs.close():
        yield result | by_split(info)
    if last := by_split(history.test_scores() if context.final else {}) | by_split(info):
        yield last


def _rows(process: Process, screen: Screen, reader: Reader, files: ScoreFiles | None) -> Iterator[Row]:
    for piece in process.output():
        has_ended = process.exit_code is not None
        lines = list(screen.feed(piece + b"\n" if has_ended else piece))
        # A program that crashed may have left half a record, which must not hide the crash.
        yield from files.new_rows(is_finished=process.exit_code == 0) if files else map(reader.line, lines)
    process.check_success()
    if missing := reader.missing():
        raise StudyError(_not_found(missing[0], reader, files))


def _not_found(key: str, reader: Reader, files: ScoreFiles | None) -> str:
    if files and not files.files():
        return f"the command wrote no file that matches read_from, {files.pattern}"
    place = files.pattern if files else "the command's output"
    names = ", ".join(list(reader.names)[:SHOWN_NAMES])
    seen = f" (it has {names})" if names else ""
    if key in reader.read:
        return f"read.{key}: '{reader.read[key]}' never matched a number in {place}{seen}"
    return f"found no {key} in {place}{seen}; say where it is under `read`"
