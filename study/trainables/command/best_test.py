"""Which of the test scores that a program wrote belongs to its best epoch.

This is decided when the program has ended, since only the whole order shows whether a test score came
before its dev score, after it, or once at the end. Where the order allows two readings, the run fails.
"""

import math
from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from study.errors import StudyError
from study.protocol import Mode
from study.trainables.command.reading import Row


@dataclass(frozen=True, eq=False)
class Score:
    value: Any
    position: int  # of its row
    moment: tuple[str, float] | None
    heading: float | None  # the epoch that a row without a dev or test score last announced
    wording: str
    merit: float  # higher is better


Fits = Callable[[list[Score], list[list[Score]]], bool]


class ScoreHistory:
    def __init__(self, main: str, mode: Mode) -> None:
        self.main, self.sign = main, 1 if mode == "max" else -1
        self._scores: dict[str, list[Score]] = {}
        self._rows = 0
        self._heading: float | None = None

    def add(self, row: Row) -> None:
        self._rows += 1
        keys = [key for key in row.scores if key == self.main or key.startswith("test.")]
        if not keys and row.epoch is not None:
            self._heading = row.epoch
        for key in keys:
            value, earlier = row.scores[key], self._scores.setdefault(key, [])
            if earlier and row.moment and (earlier[-1].moment, earlier[-1].value) == (row.moment, value):
                continue  # printed by a second rank or a second log handler
            mean = sum(value) / len(value) if isinstance(value, list) else value
            merit = -math.inf if math.isnan(mean) else self.sign * mean
            earlier.append(
                Score(value, self._rows, row.moment, self._heading, row.wording.get(key, ""), merit)
            )

    def test_scores(self) -> dict[str, Any]:
        devs = self._scores[self.main]
        best = max(devs, key=lambda dev: dev.merit)  # of equal epochs, the first
        chosen = {}
        for key, tests in self._scores.items():
            if key == self.main:
                continue
            found = (
                _paired(best, devs, tests)
                or _paired(best, _regular(devs), _regular(tests))
                or _by_heading(best, devs, tests)
                or _by_order(best, devs, tests, _one_for_each_record)
                or _by_order(best, _regular(devs), _regular(tests), _one_for_each_record)
            )
            if found is None:
                raise StudyError(
                    f"cannot tell which {key} belongs to the best epoch: there are {len(tests)} of them and "
                    f"{len(devs)} of {self.main}, the best being number {devs.index(best) + 1}. Make `read` "
                    "match one test score for each epoch or only a last one, or let it read `epoch` too"
                )
            chosen[key] = found.value
        return chosen


def _paired(best: Score, devs: list[Score], tests: list[Score]) -> Score | None:
    if best not in devs:
        return None
    if tests[0].position > devs[-1].position and all(test.value == tests[0].value for test in tests[1:]):
        return tests[0]  # once, at the end
    if _share_rows(devs, tests):
        return next((test for test in tests if test.position == best.position), None)
    if _share_a_clock(devs, tests):
        return next((test for test in tests if test.moment == best.moment), None)
    return _by_order(best, devs, tests, _one_for_each_epoch)


def _share_rows(devs: list[Score], tests: list[Score]) -> bool:
    return not {dev.position for dev in devs}.isdisjoint(test.position for test in tests)


def _share_a_clock(devs: list[Score], tests: list[Score]) -> bool:
    """Whether epoch numbers or steps pair them up. A last test score may carry a number of its own."""
    of_dev, of_test = {dev.moment for dev in devs}, {test.moment for test in tests}
    if None in of_dev or tests[0].moment is None or len(of_dev) < len(devs):
        return False
    return of_dev <= of_test or {test.moment for test in tests[:-1] or tests} <= of_dev


def _by_order(best: Score, devs: list[Score], tests: list[Score], fits: Fits) -> Score | None:
    if best not in devs or _share_rows(devs, tests) or _share_a_clock(devs, tests):
        return None
    positions = [dev.position for dev in devs]
    gaps: list[list[Score]] = [[] for _ in range(len(devs) + 1)]  # gap i lies just before dev score i
    for test in tests:
        gaps[bisect(positions, test.position)].append(test)
    readings = []  # each gives every dev score its test scores
    if not gaps[0]:
        readings.append(gaps[1:])
        if len(devs) > 1:
            readings.append([*gaps[1:-1], gaps[-1][:-1]])  # without a last one from the best weights
    if not gaps[-1]:
        readings.append(gaps[:-1])
    return next((own[devs.index(best)][0] for own in readings if fits(devs, own)), None)


def _one_for_each_epoch(devs: list[Score], own: list[list[Score]]) -> bool:
    return all(len(tests) == 1 for tests in own)


def _one_for_each_record(devs: list[Score], own: list[list[Score]]) -> bool:
    """As from a program that tests only when dev improves. It may or may not count a tie."""
    records = accumulate((dev.merit for dev in devs), max, initial=-math.inf)
    return all(
        len(tests) <= 1 if dev.merit == record else len(tests) == int(dev.merit > record)
        for dev, record, tests in zip(devs, records, own, strict=False)
    )


def _by_heading(best: Score, devs: list[Score], tests: list[Score]) -> Score | None:
    under_heading = [test for test in tests if test.heading == best.heading]
    is_alone = sum(dev.heading == best.heading for dev in devs) == 1
    return under_heading[0] if best.heading is not None and is_alone and len(under_heading) == 1 else None


def _regular(scores: list[Score]) -> list[Score]:
    """Without a first or last score that is worded like no other, as in "initial ..." or "best ..."."""
    odd = [end for end in (scores[0], scores[-1]) if _is_worded_apart(end, scores)]
    return [score for score in scores if score not in odd] or scores


def _is_worded_apart(score: Score, scores: list[Score]) -> bool:
    return sum(other.wording == score.wording for other in scores) == 1
