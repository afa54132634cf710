"""The trainable of a spec with `command:`."""

import glob
import json
import re
import shlex
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING

from study.errors import SettingError
from study.protocol import Context, Layer, Result, Settings, Trainable
from study.spec.dotted import nest, override, texts_in
from study.trainables.command import python
from study.trainables.command.reading import Reader
from study.trainables.command.running import run
from study.trainables.command.score_files import LOG_SUFFIXES, ScoreFiles
from study.trainables.command.template import (
    Template,
    check_is_parameter,
    fill_text,
    placeholders,
    section,
)

if TYPE_CHECKING:
    from study.spec.schema import Spec


@dataclass(frozen=True)
class Command(Trainable):
    template: Template
    read: Mapping[str, str]
    read_from: str | None

    @classmethod
    def of(cls, spec: Spec) -> Command:
        assert spec.command
        if spec.resources.workers > 1:
            raise SettingError(
                "resources.workers", "a command starts its own processes; use torchrun, and set resources.gpu"
            )
        _check_read(spec.read, spec.read_from)
        metric = spec.metric and spec.metric.name
        is_scored = metric in spec.scoring and "dev.predictions" in spec.read
        if spec.read and metric and f"dev.{metric}" not in spec.read and not is_scored:
            raise SettingError("read", f"needs dev.{metric}, the score that `metric` names")
        template = Template.parse(spec.command, bool(spec.folds))
        if spec.folds and "fold" not in template.names:
            raise SettingError("folds", "the command never passes the fold on; add {fold} to it")
        return cls(template, spec.read, spec.read_from)

    def resolve(self, layers: Sequence[Layer]) -> Settings:
        settings: Settings = reduce(override, (layer.values for layer in layers), {})
        params = section(settings, "params")
        self.template.check(params)
        for name in placeholders(self.read_from or ""):
            if name not in self.template.of_the_run:
                check_is_parameter("read_from", name, params)
        return settings

    def identity(self) -> dict[str, str]:
        """The parts of a run's id that the command and the reading of its scores give."""
        return {
            "the command": shlex.join(self.template.words),
            "how scores are read": json.dumps([self.read_from, self.read], sort_keys=True),
        }

    def entry_points(self, folder: Path) -> list[str]:
        """The Python code that the command starts: absolute paths of files, and names of modules."""
        return python.entry_points(self.template.words, folder)

    @property
    def is_forked(self) -> bool:
        """Whether the script runs in a fork of the caller, and so gains from libraries loaded there."""
        return python.script_of(self.template.words) is not None

    def words(self, settings: Settings) -> list[str]:
        """Each text among the arguments and parameters that might name a file or folder."""
        params = section(settings, "params")
        arguments = self.template.fill(params, {name: f"{{{name}}}" for name in self.template.of_the_run})
        values = [argument.partition("=")[2] for argument in arguments]
        texts = [text for _, text in texts_in(params)]
        return [word for word in dict.fromkeys([*arguments, *values, *texts]) if word]

    def fit(self, settings: Settings, seed: int, context: Context) -> Iterator[Result]:
        params = section(settings, "params")
        with tempfile.NamedTemporaryFile("w", prefix="params-", suffix=".json") as file:
            json.dump(nest(params), file)
            file.flush()
            of_the_run = {"seed": seed, "dir": str(context.artifacts), "json": file.name}
            if context.folds:
                of_the_run |= {"fold": context.fold, "folds": context.folds}
            reader, files = Reader(self.read, context.metric, context.scoring), None
            if self.read_from:
                files = ScoreFiles(fill_text(self.read_from, params, of_the_run, glob.escape), reader)
            words = self.template.fill(params, of_the_run)
            yield from run(words, self.template.false_options(params), reader, files, context)


def _check_read(read: Mapping[str, str], read_from: str | None) -> None:
    if read_from and (read_from.startswith(("/", "~")) or ".." in Path(read_from).parts):
        raise SettingError(
            "read_from", "would be shared by all runs; give a path below the spec, or in {dir}"
        )
    are_patterns = not read_from or read_from.endswith(LOG_SUFFIXES)
    for key, pattern in read.items():
        if not re.fullmatch(r"(train|dev|test|info)\..+|epoch", key):
            raise SettingError(
                f"read.{key}",
                "must be epoch, a metric of train, dev or test, as in dev.loss, or a cost, as in info.parameters",
            )
        try:
            if are_patterns and re.compile(pattern).groups != 1:
                raise SettingError(f"read.{key}", r"needs one group for the number, as in 'val loss (\S+)'")
        except re.error as error:
            raise SettingError(f"read.{key}", f"is not a regular expression: {error}") from None
