"""What `study watch` shows: an overview that refreshes, each run's output, and the whole report."""

import threading
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from tempfile import TemporaryDirectory

from study.errors import StudyError
from study.live import logs, wording
from study.live.observer import Observer
from study.report.answer import answer
from study.report.blocks import Block, TextBlock
from study.report.gain_tables import main_tables
from study.report.page import write_report
from study.report.rendering import render
from study.report.view import View
from study.store.records import Curve, curve_of
from study.store.running import Piece
from study.store.tables import Tables

MOST_CARDS = 48
LAST_LINES = 4


@dataclass(frozen=True)
class Card:
    """A run that is training."""

    facts: dict[str, str]
    curve: Curve
    last_lines: str

    @property
    def points(self) -> str:
        """In a square of 100, with y downwards as SVG has it."""
        epochs, scores = zip(*self.curve, strict=True)
        width, height = (max(epochs) - min(epochs)) or 1, (max(scores) - min(scores)) or 1
        return " ".join(
            f"{100 * (epoch - min(epochs)) / width:.1f},{100 * (max(scores) - score) / height:.1f}"
            for epoch, score in self.curve
        )


class Pages:
    """A report takes seconds to draw, so it has a lock and a view of its own, and holds no other page up."""

    def __init__(self, study: Observer) -> None:
        self.study, self._reported_study = study, Observer(study.folder.url)
        self._overview_lock, self._report_lock = threading.Lock(), threading.Lock()
        self._gains: tuple[Tables | None, list[Block]] = None, []
        self._report: tuple[Tables | None, dict[str, bytes]] = None, {}

    def overview(self) -> bytes:
        with self._overview_lock:
            status, pieces = self.study.status(), self.study.running.read()
            cards = [
                _card(wording.training_row(status, run), pieces.get(run.run))
                for run in (status.training[:MOST_CARDS] if status else [])
                if status
            ]
            try:
                blocks, problem = self._gain_blocks(), ""
            except StudyError as error:
                blocks, problem = [], str(error)
        name = status.name if status else Path(self.study.folder.root).name
        shown = {"status": status, "cards": cards, "blocks": blocks, "problem": problem, "wording": wording}
        return render("watch.html", script="watch.js", name=name, **shown)

    def log(self, run: str) -> bytes | None:
        study = Observer(self.study.folder.url)
        try:
            found = logs.find(study, logs.Wanted(run))
        except logs.NoSuchRun:
            return None
        return "".join(logs.output(study, found)).encode(errors="replace") if found else b"No output yet."

    def report_file(self, name: str) -> bytes | None:
        """A page's exports are those that it was built with."""
        with self._report_lock:
            if name == "index.html" or not self._report[1]:
                tables = self._reported_study.tables()
                if tables and tables is not self._report[0]:
                    self._report = tables, _report_files(tables)
            return self._report[1].get(name)

    def _gain_blocks(self) -> list[Block]:
        tables = self.study.tables()
        if tables and len(tables.runs) and tables is not self._gains[0]:
            view = View([tables])
            self._gains = tables, [TextBlock("", answer(view)), *main_tables(view)]
        return self._gains[1] if tables is self._gains[0] else []


def _card(facts: dict[str, str], piece: Piece | None) -> Card:
    if piece is None:
        return Card(facts, [], "")
    curve = [point for point in curve_of(piece.epochs, piece.metric) if isfinite(point[1])]
    return Card(facts, curve, "\n".join(line[:200] for line in piece.output.splitlines()[-LAST_LINES:]))


def _report_files(tables: Tables) -> dict[str, bytes]:
    with TemporaryDirectory(prefix="study-watch-") as scratch:
        folder = write_report([tables], Path(scratch)).parent
        files = (path for path in folder.rglob("*") if path.is_file())
        return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}
