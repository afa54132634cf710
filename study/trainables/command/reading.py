"""Which text in a command's output, or which field of its records, is which score."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from study.errors import StudyError
from study.trainables.command.numbers import NUMBER, UnclearNumber, number_in
from study.trainables.command.screen import PROGRESS_BAR
from study.trainables.scoring import INPUTS, Score, Scorer, scores_from

Record = Mapping[str, Any]  # a row of a file, or a printed mapping

SPLITS = {"train": "train", "training": "train", "test": "test"}
SPLITS |= dict.fromkeys(["dev", "val", "valid", "validation", "eval"], "dev")
SPLIT_FIRST = re.compile(rf"(?P<split>{'|'.join(SPLITS)})[_/. -](?P<metric>.+)", re.IGNORECASE)
SPLIT_LAST = re.compile(rf"(?P<metric>.+)[_/. -](?P<split>{'|'.join(SPLITS)})", re.IGNORECASE)
TRAINER_TIMINGS = ("runtime", "_per_second", "preparation_time")  # Hugging Face logs them as if scores
RESULT_KEYS = {"train", "dev", "test", "info", "epoch"}
CLOCKS = ("epoch", "step")


@dataclass(frozen=True, eq=False)
class Row:
    """The scores in one line or record."""

    scores: dict[str, Any]  # by key, such as "dev.loss"
    epoch: float | None = None
    step: float | None = None
    wording: Mapping[str, str] = field(default_factory=dict)  # by key: the words before the score

    @property
    def moment(self) -> tuple[str, float] | None:
        """When the scores were taken, if the row itself says so."""
        if self.step is not None:
            return "step", self.step
        return None if self.epoch is None else ("epoch", self.epoch)


class Reader:
    """Turns the lines or records of one run into rows, and notes what it has found."""

    def __init__(
        self, read: Mapping[str, str], metric: str, scorers: Mapping[str, Scorer] | None = None
    ) -> None:
        self.scorers = scorers or {}
        self.read, self.metric, self.main = read, metric, f"dev.{metric}"
        self.found: set[str] = set()
        self.names: dict[str, None] = {}  # of all the records' fields, for messages
        self._in_last_bar: dict[str, str] = {}
        self._is_trained = self._awaits_dev = False
        self._results = 0

    def missing(self) -> list[str]:
        return [key for key in dict.fromkeys([self.main, *self.read]) if key not in self.found]

    def line(self, line: str) -> Row:
        if not self.read:
            return self.record(_printed_mapping(line))
        matches = {key: re.search(pattern, line) for key, pattern in self.read.items()}
        texts = {key: match[1] for key, match in matches.items() if match and match[1]}
        if PROGRESS_BAR.fullmatch(line):  # a bar goes on showing the last dev score
            shown, self._in_last_bar = self._in_last_bar, self._in_last_bar | texts
            texts = {key: text for key, text in texts.items() if shown.get(key) != text}
        wording = {key: re.sub(r"[\W\d]", "", line[: m.start(1)]) for key, m in matches.items() if m}
        row = self._row(texts, wording)
        self._note_end_of_training("'train_runtime'" in line)
        return row

    def record(self, record: Record, is_one_scalar: bool = False) -> Row:
        fields = flat_fields(record)
        self.names |= dict.fromkeys(fields)
        values = self._scored(self.values_in(record))
        if not self.read and _is_a_result(record):
            values.setdefault("epoch", self._number_result(record))
        elif not (self.read or is_one_scalar or self._has_a_known_score(values)):
            values = {}  # settings such as test_size are not scores
        row = self._row(values, {})
        self._note_end_of_training(any(name.endswith("train_runtime") for name in fields))
        return row

    def values_in(self, record: Record) -> dict[str, Any]:
        """A record's fields by key: those that `read` names, or else those whose name holds a split."""
        fields = flat_fields(record)
        if not self.read:
            return {key: value for name, value in fields.items() if (key := self._usual_key(name))}
        fields = {name.casefold(): value for name, value in fields.items()} | fields
        names = {clock: clock for clock in CLOCKS} | dict(self.read)
        values = {key: fields.get(name, fields.get(name.casefold())) for key, name in names.items()}
        return {key: value for key, value in values.items() if value is not None}

    def _scored(self, values: dict[str, Any]) -> dict[str, Any]:
        """With the metrics under `scoring` in place of the predictions and labels."""
        for split in ("train", "dev", "test") if self.scorers else ():
            keys = {
                name: key
                for name in (*INPUTS, "ids")
                if isinstance(values.get(key := f"{split}.{name}"), list)
            }
            if scores := scores_from({name: values[key] for name, key in keys.items()}, self.scorers, split):
                self.found.update(keys.values())
                values = {key: value for key, value in values.items() if key not in keys.values()}
                values |= {f"{split}.{name}": score for name, score in scores.items()}
        return values

    def _usual_key(self, name: str) -> str | None:
        if name.lower() in (*CLOCKS, "info.parameters"):
            return name.lower()
        if name.startswith("info."):
            return name
        if name.lower() == "loss":
            return "train.loss"
        if not (match := SPLIT_FIRST.fullmatch(name) or SPLIT_LAST.fullmatch(name)):
            return None
        split, metric = SPLITS[match["split"].lower()], match["metric"]
        if metric.casefold() == self.metric.casefold():
            return f"{split}.{self.metric}"
        is_a_timing = metric.endswith(TRAINER_TIMINGS) and not name.startswith(f"{split}.")
        return None if is_a_timing else f"{split}.{metric}"

    def _has_a_known_score(self, values: Mapping[str, Any]) -> bool:
        """The main metric or a loss, or a test score that follows the dev scores."""
        for key, value in values.items():
            is_a_name = isinstance(value, str) and not NUMBER.fullmatch(value)  # as in {"loss": "l1"}
            is_known = key.partition(".")[2] in (self.metric, "loss")
            if not is_a_name and (is_known or (key.startswith("test.") and self.main in self.found)):
                return True
        return False

    def _number_result(self, result: Record) -> int | None:
        """Each result is an epoch, but dev scores alone complete the train scores just before them."""
        if not result.keys() & {"train", "dev"}:
            return None
        if "train" in result or not self._awaits_dev:
            self._results += 1
        self._awaits_dev = "dev" not in result
        return self._results

    def _note_end_of_training(self, is_the_summary: bool) -> None:
        """After its summary, the Hugging Face Trainer calls any scores eval_*, even those of test data."""
        self._is_trained |= is_the_summary and self.main in self.found

    def _row(self, values: Mapping[str, Any], wording: Mapping[str, str]) -> Row:
        scores: dict[str, Any] = {}
        for key, value in values.items():
            if self._is_trained and key.startswith("dev."):
                continue
            decides = key == self.main or key == f"test.{self.metric}"
            try:
                number = value if isinstance(value, Score) else number_in(value)
            except UnclearNumber:
                if decides:
                    raise StudyError(f"{key} was {value!r}, which is not plainly one number") from None
                number = None
            if number is not None:
                scores[key] = number
            if number is not None or not decides:
                self.found.add(key)
        epoch, step = (scores.pop(clock, None) for clock in CLOCKS)
        return Row(scores, epoch, step, wording)


def flat_fields(record: Record, prefix: str = "") -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for name, value in record.items():
        if isinstance(value, dict):
            fields |= flat_fields(value, f"{prefix}{name}.")
        else:
            fields[f"{prefix}{name}".strip()] = value
    return fields


def _is_a_result(record: Record) -> bool:
    parts = [value for key, value in record.items() if key != "epoch"]
    return record.keys() <= RESULT_KEYS and all(isinstance(part, dict) for part in parts)


def _printed_mapping(line: str) -> Record:
    """A line that ends in a JSON object or a Python dict, perhaps behind a logger's prefix."""
    if "{" not in line or not line.rstrip().endswith("}"):
        return {}
    text = line[line.index("{") :]
    with suppress(ValueError):
        return json.loads(text)
    with suppress(ValueError, SyntaxError):
        if isinstance(printed := ast.parse(text, mode="eval").body, ast.Dict):
            return _dict_of(printed)
    return {}


def _dict_of(node: ast.Dict) -> dict[str, Any]:
    """Values that are no literals, such as nan or tensor(0.5), stay as their text."""

    def value_of(value: ast.expr) -> Any:
        with suppress(ValueError, TypeError):
            return ast.literal_eval(value)
        return _dict_of(value) if isinstance(value, ast.Dict) else ast.unparse(value)

    pairs = zip(node.keys, node.values, strict=True)
    return {str(key.value): value_of(value) for key, value in pairs if isinstance(key, ast.Constant)}
