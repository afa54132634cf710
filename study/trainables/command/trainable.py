"""The trainable of a spec with `command:`."""

import json
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.protocol import Context, Layer, Result, Settings, Trainable
from study.spec.dotted import override
from study.trainables.command import python
from study.trainables.command.template import OF_THE_RUN, Template, section

if TYPE_CHECKING:
    from study.spec.schema import Spec


@dataclass(frozen=True)
class Command(Trainable):
    template: Template
    read: Mapping[str, str]
    read_from: str | None

    @classmethod
    def of(cls, spec: "Spec") -> "Command":
        assert spec.command
        return cls(Template.parse(spec.command), spec.read, spec.read_from)

    def resolve(self, layers: Sequence[Layer]) -> Settings:
        settings: Settings = reduce(override, (layer.values for layer in layers), {})
        self.template.check(section(settings, "params"))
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
        arguments = self.template.fill(params, {name: f"{{{name}}}" for name in OF_THE_RUN})
        values = [argument.partition("=")[2] for argument in arguments]
        return [word for word in dict.fromkeys([*arguments, *values, *_texts(params)]) if word]

    def fit(self, settings: Settings, seed: int, context: Context) -> Iterator[Result]:
        raise NotImplementedError


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
