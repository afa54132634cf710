"""The runs in a table that W&B, MLflow or a spreadsheet exported."""

import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from study.errors import StudyError, suggest
from study.store.events import Status

Line = tuple[str, Mapping[str, Any]]  # its place, such as "line 7", and its cells by column

# Trackers put these before the names that a training script logged.
SECTION = re.compile(r"^(metrics|params|tags|summary|summary_metrics|config)[./:]")
EMPTY = {"", "-", "–", "—", "na", "n/a", "#n/a", "null", "none"}
FINISHED = {"finished", "completed", "complete", "done", "succeeded", "success", "terminated", "ok"}
UNFINISHED = {
    "failed",
    "crashed",
    "killed",
    "running",
    "scheduled",
    "pending",
    "preempted",
    "error",
    "pruned",
}
NUMBER = re.compile(r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf|infinity)")
MAY_BE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Columns:
    """As the user names them."""

    variant: Sequence[str]
    seed: str | None
    group: str | None
    numbers: Sequence[str]  # the main metric comes first

    @property
    def names(self) -> list[str]:
        return [name for name in (*self.variant, self.seed, self.group, *self.numbers) if name]

    def count_in(self, header: Sequence[str]) -> int:
        return sum(bool(_matches(name, header)) for name in self.names)


@dataclass(frozen=True)
class ExportedRun:
    place: str
    group: str
    variant: str
    seed: str
    status: Status
    error: str
    numbers: Mapping[str, float]


def runs_in(header: Sequence[str], lines: Sequence[Line], wanted: Columns) -> list[ExportedRun]:
    """One for each group, variant and seed, in the file's order. Errors do not name the file."""
    column = {name: _column(name, header) for name in wanted.names}
    numbers = {name: _numbers(lines, column[name]) for name in wanted.numbers}
    states, runs = _states(header, lines), dict[tuple[str, str, str], ExportedRun]()
    for index, (place, cells) in enumerate(lines):
        labels = {
            name: _text(cells.get(column[name]))
            for name in (*wanted.variant, wanted.seed, wanted.group)
            if name
        }
        status, error = _outcome(states[index], wanted.numbers[0], numbers[wanted.numbers[0]][index])
        if blank := [name for name, text in labels.items() if not text]:
            if status == "failed":
                continue  # a tracker's parent run, or one that died before it logged its settings
            raise StudyError(
                f"{place}: has a score but no {column[blank[0]]}; fill that in, or remove the row"
            )
        variant = ", ".join(f"{name}={labels[name]}" for name in wanted.variant)
        run = ExportedRun(
            place,
            group=labels[wanted.group] if wanted.group else "",
            variant=variant if len(wanted.variant) > 1 else labels[wanted.variant[0]],
            seed=re.sub(r"^0*(\d+)([.,]0*)?$", r"\1", labels[wanted.seed]) if wanted.seed else str(index),
            status=status,
            error=error,
            numbers={name: value for name, own in numbers.items() if (value := own[index]) is not None},
        )
        key = (run.group, run.variant, run.seed)
        runs[key] = _one_of(runs[key], run) if key in runs else run
    if not any(run.status == "done" for run in runs.values()):
        raise StudyError(f"no finished run has a number for {wanted.numbers[0]}")
    _check_spelling({run.variant: run.place for run in runs.values()})
    _check_spelling({run.group: run.place for run in runs.values()})
    return list(runs.values())


def _check_spelling(places: Mapping[str, str]) -> None:
    """A slip in one cell would make a variant or a group of its own, and leave the real one a run short."""
    seen: dict[str, str] = {}
    for label in places:
        other = seen.setdefault(unicodedata.normalize("NFKC", label).casefold().rstrip("."), label)
        if other != label:
            raise StudyError(
                f"{places[other]} has {other!r} and {places[label]} has {label!r}; "
                "spell them alike, or give them names that differ more"
            )


def _matches(name: str, header: Sequence[str]) -> list[str]:
    """The columns that have this very name, or else have it in another case, spacing or section."""

    def plain(text: str) -> str:
        return re.sub(r"[\s_-]+", " ", text.casefold()).strip()

    exact = [column for column in header if column == name]
    loose = [column for column in header if plain(column) == plain(name)]
    return (
        exact
        or loose
        or [column for column in header if plain(SECTION.sub("", column.lower())) == plain(name)]
    )


def _column(name: str, header: Sequence[str]) -> str:
    found = _matches(name, header)
    if not found:
        raise StudyError(f"has no column {name}; {suggest(name, header)}")
    if len(found) > 1:
        raise StudyError(
            f"{name} could be the column {' or '.join(found)}; give one's full name, or rename it"
        )
    return found[0]


def _text(cell: Any) -> str:
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    return " ".join(unicodedata.normalize("NFC", str(cell)).replace("\0", "").split())


def _numbers(lines: Sequence[Line], column: str) -> list[float | None]:
    """None where a cell is empty. 91.2% is 91.2, and 0,91 is 0.91."""
    written = [
        (place, "" if (cell := cells.get(column)) is None else str(cell).strip()) for place, cells in lines
    ]
    filled = [(place, text) for place, text in written if text.lower() not in EMPTY]
    bare = {text: text.lower().replace("−", "-").removesuffix("%").strip() for _, text in filled}
    with_digits = [text for text in bare if re.search(r"\d", text)]
    has_decimal_comma = any("," in text and not MAY_BE_THOUSANDS.fullmatch(bare[text]) for text in bare)
    for place, text in filled:
        problem = ""
        if not NUMBER.fullmatch(bare[text]):
            problem = "is not one plain number"
        elif "," in text and not has_decimal_comma:
            problem = (
                "could have a decimal comma or a thousands separator; write it with a point, or with neither"
            )
        elif text in with_digits and text.endswith("%") != with_digits[0].endswith("%"):
            problem = f"is in other units than {with_digits[0]}; write all with % or none"
        if problem:
            raise StudyError(f"{place}: {column}: {text!r} {problem}")
    return [float(bare[text].replace(",", ".")) if text in bare else None for _, text in written]


def _states(header: Sequence[str], lines: Sequence[Line]) -> list[str]:
    """What a tracker says became of each run. A crashed run's row still shows its last score."""
    for column in (column for column in header if column.lower() in ("state", "status")):
        states = [_text(cells.get(column)).lower() for _, cells in lines]
        if (FINISHED | UNFINISHED).intersection(states):
            return states
    return ["" for _ in lines]


def _outcome(state: str, metric: str, score: float | None) -> tuple[Status, str]:
    if state and state not in FINISHED:
        return "failed", f"its state is {state}"
    if score is None:
        return "failed", f"it has no {metric}"
    return ("done", "") if math.isfinite(score) else ("diverged", f"{metric} was {score}")


def _one_of(first: ExportedRun, second: ExportedRun) -> ExportedRun:
    """A run that failed gives way to its retry."""
    if first.status == "failed":
        return second
    if second.status == "failed" or repr(first.numbers) == repr(second.numbers):
        return first
    raise StudyError(
        f"{first.place} and {second.place} are both {first.variant} on seed {first.seed}. If they differ in a "
        "data set or a setting, name its column with --group or another --variant; else remove one"
    )
