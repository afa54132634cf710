"""Rows of scores, in the order in which a program wrote them, to one result for each epoch.

Each main dev score is an epoch. Another train or dev score joins the epoch whose number or step it
carries. If it carries none, it keeps the side of the main score on which it first appeared.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from study.trainables.command.reading import Row


class Epochs:
    def __init__(self, main: str, expected: Iterable[str], may_wait: bool) -> None:
        """`may_wait` holds an epoch back for the scores that follow its main one. Pruning cannot wait."""
        self.main, self.may_wait = main, may_wait
        self._expected = {key for key in expected if key.startswith(("train.", "dev."))}
        self._comes_first: dict[str, bool] = {}
        self._early: dict[str, Row] = {}  # scores that have come before their epoch's main one
        self._last: Row | None = None  # with the latest main score
        self._held: dict[str, Any] = {}  # its epoch's scores, until they are given out
        self._written: float | None = None  # the latest epoch number, as the program counts
        self._counts_from_zero = False
        self._number = 0

    def add(self, row: Row) -> Iterator[dict[str, Any]]:
        if row.epoch is not None and row.epoch != self._written:
            if self._written is not None:
                yield from self._epoch_without_dev()
            self._counts_from_zero |= row.epoch == 0 and self._written is None
            self._written = row.epoch
        keys = [key for key in row.scores if key.startswith(("train.", "dev."))]
        for key in keys:
            self._comes_first.setdefault(key, self._last is None or self.main in row.scores)
        if self.main in row.scores:
            yield from self._start_epoch(row, keys)
        else:
            for key in keys:
                if not self._follows_main_score(key, row):
                    self._early[key] = row
                elif self._held:
                    self._held.setdefault(key, row.scores[key])
        if not self.may_wait or self._is_complete():
            yield from self._release()

    def close(self) -> Iterator[dict[str, Any]]:
        yield from self._release()
        yield from self._epoch_without_dev()

    def _start_epoch(self, row: Row, keys: list[str]) -> Iterator[dict[str, Any]]:
        if self._last and row.moment and (row.moment, row.scores) == (self._last.moment, self._last.scores):
            return  # printed by a second rank or a second log handler
        yield from self._release()
        self._held = {
            key: early.scores[key]
            for key, early in self._early.items()
            if key.startswith("train.") or not _comparable(early, row) or early.moment == row.moment
        }
        self._held |= {key: row.scores[key] for key in keys}
        self._early, self._last = {}, row
        self._number = max(self._number + 1, self._written_number())

    def _follows_main_score(self, key: str, row: Row) -> bool:
        if self._last is None:
            return False
        if _comparable(row, self._last):
            return row.moment == self._last.moment and bool(self._held) and key not in self._held
        return not self._comes_first[key]

    def _is_complete(self) -> bool:
        """Without `read`, the first epoch has to show which scores there are."""
        if self._expected:
            return self._expected <= self._held.keys()
        return self._number > 1 and self._comes_first.keys() <= self._held.keys()

    def _written_number(self) -> int:
        """The program's own number for the epoch, counted from 1; 0 where it gives no whole one."""
        if self._written is None or not self._written.is_integer():
            return 0
        return int(self._written) + 1 if self._counts_from_zero else int(self._written)

    def _epoch_without_dev(self) -> Iterator[dict[str, Any]]:
        if self._early and self._written_number() > self._number:
            yield from self._release()
            self._held = {key: row.scores[key] for key, row in self._early.items()}
            self._early, self._number = {}, self._written_number()
            yield from self._release()

    def _release(self) -> Iterator[dict[str, Any]]:
        scores, self._held = self._held, {}
        if scores:
            yield {"epoch": self._number, **by_split(scores)}


def by_split(scores: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """{"dev.loss": 1} becomes {"dev": {"loss": 1}}. A metric's own name may hold dots."""
    result: dict[str, dict[str, Any]] = {}
    for key, value in scores.items():
        split, _, metric = key.partition(".")
        result.setdefault(split, {})[metric] = value
    return result


def _comparable(one: Row, other: Row) -> bool:
    return bool(one.moment and other.moment and one.moment[0] == other.moment[0])
