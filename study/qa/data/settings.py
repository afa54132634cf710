"""The `data` block of a spec."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from study.errors import SettingError, suggest
from study.qa.data.columns import is_selection
from study.qa.data.records import SPLITS, TaskKind
from study.qa.data.text import opening

Count = Annotated[int, Field(ge=1, strict=True)]
Text = Annotated[str, Field(min_length=1)]
Keep = Literal["all", "answered", "mixed"]
PATH_KEYS = ("path", *SPLITS)


class _Block(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)


class Columns(_Block):
    question: Text | None = Field(default=None, description="The column with the question's text.")
    answer: Text | None = Field(
        default=None, description="The column with a candidate, or with the right span."
    )
    label: Text | None = Field(
        default=None, description="The column that says whether the candidate is right."
    )
    id: Text | None = Field(default=None, description="The column that rows of one question share.")
    category: Text | None = Field(default=None, description="The column with the question's topic.")
    context: Text | None = Field(default=None, description="The column with the passage that holds the span.")
    start: Text | None = Field(default=None, description="The column with the span's offset in characters.")


class Limits(_Block):
    train: Count | None = Field(default=None, description="The most training questions.")
    dev: Count | None = Field(default=None, description="The most dev questions.")
    test: Count | None = Field(default=None, description="The most test questions.")


class DataSettings(_Block):
    name: str = Field(default="files", description="A data set's name, or `files` for your own.")
    task: TaskKind | None = Field(
        default=None,
        description="For the demo and your own files. Default: `span` for .json with contexts, else `selection`.",
    )
    path: Text | None = Field(
        default=None, description="One file, to be split by question; or a dump's Posts.xml."
    )
    train: Text | None = Field(default=None, description="Your training file.")
    dev: Text | None = Field(
        default=None, description="Your dev file. Default: a tenth of the training file."
    )
    test: Text | None = Field(
        default=None, description="Your test file. Default: a tenth of the training file."
    )
    columns: Columns = Field(
        default=Columns(),
        description="Your files' column names, where they are unusual; without a header, their numbers from 1.",
    )
    first_index: Literal[0, 1] | None = Field(
        default=None,
        description="What the indexes of right candidates count from. Default: as your file shows.",
    )
    limit: Count | Limits | None = Field(
        default=None, description="A seeded subset: the most questions in every split, or in each by name."
    )
    keep: Keep = Field(
        default="answered",
        description="Which questions count: `answered` have a right candidate, `mixed` a wrong one too.",
    )
    train_all: bool = Field(default=False, description="TREC-QA: train on the large, noisy TRAIN-ALL.")
    layout: Literal["official", "mrqa"] = Field(
        default="official", description="TriviaQA: which release to read."
    )
    domain: Literal["web", "wikipedia"] = Field(default="web", description="TriviaQA: the kind of evidence.")
    verified: bool = Field(
        default=False, description="TriviaQA: test on the verified part of the official dev set."
    )
    site: Annotated[str, Field(pattern=r"^\w[\w.-]*$")] = Field(
        default="beer", description="Stack Exchange: the site whose dump to read."
    )

    def limit_of(self, split: str) -> int | None:
        return getattr(self.limit, split) if isinstance(self.limit, Limits) else self.limit


_COLUMNS = tuple(f"columns.{role}" for role in Columns.model_fields)
_LIMITS = ("limit", *(f"limit.{split}" for split in SPLITS))
# name: (its task, where it has only one; its own keys)
_SETS: dict[str, tuple[TaskKind | None, tuple[str, ...]]] = {
    "demo": (None, ()),
    "files": (None, (*PATH_KEYS, *_COLUMNS, "keep", "first_index")),
    "wikiqa": ("selection", ("keep",)),
    "trecqa": ("selection", ("train_all",)),
    "trecqa-raw": ("selection", ("train_all",)),
    "semeval2015": ("selection", ("keep",)),
    "semeval2016": ("selection", ("keep",)),
    "stackexchange": ("selection", ("site", "path")),
    "wikisql": ("selection", ()),
    "squad": ("span", ()),
    "triviaqa": ("span", ("layout", "domain", "verified")),
}
NAMES = tuple(_SETS)


def accepted_keys(name: str) -> frozenset[str]:
    """The flat keys that may be set beside this `name`."""
    if not isinstance(name, str) or name not in _SETS:
        fix = "a file goes under data.path" if "." in str(name) else suggest(str(name), NAMES)
        raise SettingError("data.name", f"no data set is called {name}; {fix}")
    return frozenset(("name", "task", *_LIMITS, *_SETS[name][1]))


def task_of(settings: DataSettings) -> TaskKind:
    if task := _SETS[settings.name][0] or settings.task:
        return task
    file = settings.path or settings.train or ""
    if settings.columns.context:
        return "span"
    if not file.lower().removesuffix(".gz").endswith(".json"):
        return "selection"
    return "selection" if is_selection(_first_keys(Path(file)), bool(settings.columns.label)) else "span"


def _first_keys(path: Path) -> list[str]:
    """The keys near the start of a local JSON file. Parsing all of it would slow every check of a spec."""
    return re.findall(r'[{,]\s*"([\w -]+)"\s*:', opening(path)) if path.is_file() else []


def data_settings(values: Mapping[str, Any]) -> DataSettings:
    """Typed settings from flat ones, such as `resolve_data` returns."""
    nested = {key: value for key, value in values.items() if "." not in key}
    for key, value in values.items():
        block, dot, field = key.partition(".")
        if dot:
            if not isinstance(nested.get(block), dict):
                # `limit: 100` beside `limit.train: 500` still holds for the other splits.
                nested[block] = dict.fromkeys(SPLITS, nested[block]) if block in nested else {}
            nested[block][field] = value
    try:
        return DataSettings(**nested)
    except ValidationError as error:
        # A union reports once per member; the deepest report is about the form that the user chose.
        fault = max(error.errors(), key=lambda fault: len(fault["loc"]))
        block, *inner = map(str, fault["loc"])
        key = next((f"{block}.{part}" for part in inner if f"{block}.{part}" in values), block)
        problem = fault["msg"].removeprefix("Input ").removeprefix("String ")
        raise SettingError(f"data.{key}", f"{problem}, not {fault['input']!r}") from None


def resolve_data(values: Mapping[str, Any]) -> dict[str, Any]:
    """Check and complete flat settings (keys without "data."), leaving out those without effect."""
    given = {key: value for key, value in values.items() if value is not None and value != {}}
    name = given.get("name", "files")
    _check_keys(name, given)
    settings = data_settings(given)
    only_task, own_keys = _SETS[name]
    task = task_of(settings)
    if settings.task not in (None, task):
        raise SettingError("data.task", f"{name} is a data set for {task}, not {settings.task}")
    if name == "files":
        _check_files(settings)
    if settings.layout == "mrqa" and (settings.verified or settings.domain != "web"):
        raise SettingError("data.layout", "the MRQA release has only web evidence, and no verified part")

    flat = settings.model_dump()
    for block in ("columns", "limit"):
        if isinstance(flat[block], dict):
            flat |= {f"{block}.{field}": value for field, value in flat.pop(block).items()}
    flat |= {key: given[key] for key in PATH_KEYS if key in given}  # as given, so that a Location stays one
    flat["task"] = None if only_task else task
    idle = (
        ["keep", "first_index", "columns.label"] if task == "span" else ["columns.context", "columns.start"]
    )
    if settings.layout == "mrqa":
        idle += ["domain", "verified"]
    if settings.path:
        idle.append("site")
    keys = ("name", "task", *own_keys, *_LIMITS)
    return {key: flat[key] for key in keys if flat.get(key) is not None and key not in idle}


def _check_keys(name: str, given: Mapping[str, Any]) -> None:
    accepted = accepted_keys(name)
    for key in (key for key in given if key not in accepted):
        if key == "columns":
            problem = "should be a map, such as {question: query, answer: passage}"
        elif users := [other for other in NAMES if key in accepted_keys(other)]:
            problem = f"{name} has no such setting; it belongs to data.name: {' or '.join(users)}"
        else:
            problem = f"unknown setting; {suggest(key, accepted)}"
        raise SettingError(f"data.{key}", problem)


def _check_files(settings: DataSettings) -> None:
    if settings.path and (settings.train or settings.dev or settings.test):
        raise SettingError("data.path", "give one file to split, or train, dev and test files, but not both")
    if not (settings.path or settings.train):
        key = "data.train" if settings.dev or settings.test else "data.name"
        raise SettingError(key, "name a data set, such as demo, or your files under data.path or data.train")
