"""Runs and their ids: a hash of everything that can change a result, and of nothing else."""

import json
import time
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from pathlib import Path
from typing import Any

from study.errors import StudyError
from study.protocol import Entry, Location, Settings
from study.spec.schema import Metric
from study.support.files import content_digest, digest, local_copy, stamp
from study.trainables import loading
from study.trainables import sources as code_sources
from study.trainables.function import trainable_of


@dataclass(frozen=True)
class Configuration:
    """All of a run but its seed."""

    settings: Settings
    metric: Metric
    key: Mapping[str, str]  # each part's hash, by a name that tells the user what changed
    first_stage: "Configuration | None" = None

    @cached_property
    def id(self) -> str:
        return digest(self.key)


@dataclass(frozen=True)
class Run:
    configuration: Configuration
    seed: int
    label: str
    timeout: float | None = None
    is_reference: bool = False
    search: str = ""  # the journal of the search whose trial this is
    bars: Mapping[int, float] = field(default_factory=dict)  # by epoch: a trial below its bar is pruned

    @cached_property
    def id(self) -> str:
        return f"{self.search}-" * bool(self.search) + digest([self.configuration.id, self.seed])

    @cached_property
    def first_stage(self) -> "Run | None":
        earlier = self.configuration.first_stage
        return Run(earlier, self.seed, f"first stage of {self.label}", self.timeout) if earlier else None

    def with_stages(self) -> Iterator["Run"]:
        yield self
        if self.first_stage:
            yield from self.first_stage.with_stages()


class Program:
    """A study's trainable with the code and input files behind it, each read once."""

    def __init__(self, entry: Entry, inputs: Mapping[str, Location]) -> None:
        self.entry = entry
        self.code = {entry: code_sources.snapshot(entry)}
        self.is_function = self.code[entry].is_function
        if not self.is_function:
            loading.pin(self.code[entry].sources)
        try:
            self.trainable = trainable_of(entry, self.is_function)
        except StudyError:
            raise
        except Exception as error:
            raise StudyError(f"cannot import {entry}: {type(error).__name__}: {error}") from error
        self.inputs = {name: local_copy(location) for name, location in inputs.items()}
        for name, path in self.inputs.items():
            if not path.exists():
                raise StudyError(f"inputs: {name}: {path} does not exist")
        self._stamps = {path: stamp(path) for path in self.inputs.values()}
        self._checked = 0.0
        self._identified: dict[str, tuple[Settings, Mapping[str, str]]] = {}  # one example of each identity
        self._key = {
            "torch's version": metadata.version("torch").partition("+")[0],
            "the trainable": Path(entry).name,
            **self._code_key(entry),
            **{f"input {name}": content_digest(path) for name, path in self.inputs.items()},
        }

    @property
    def folder(self) -> Path:
        """What the paths of a run's unforeseen imports are relative to."""
        return next((root for found in self.code.values() for root in found.roots), Path.cwd())

    def configure(self, settings: Settings, metric: Metric) -> Configuration:
        identity = self.trainable.identify(settings)
        self._identified.setdefault(digest(identity), (settings, identity))
        key = {**self._key, "metric": f"{metric.name} {metric.mode}", **identity}
        for name, value in settings.items():
            key[name] = self.fingerprint(value)
        earlier = self.trainable.first_stage(settings)
        first_stage = self.configure(earlier, metric) if earlier else None
        return Configuration(
            settings, metric, key | ({"first stage": first_stage.id} if first_stage else {}), first_stage
        )

    def fingerprint(self, value: Any) -> str:
        if isinstance(value, Entry):
            return digest([Path(value).name, self._code_key(value)])
        return "a file" if isinstance(value, Location) else json.dumps(value)

    def prepare(self, settings: Settings) -> dict[str, Path]:
        """What a run is given must be made from the data that its id stands for."""
        prepared = dict(self.trainable.prepare(settings))
        self.check_identity_unchanged()
        return prepared

    def check_identity_unchanged(self) -> None:
        for settings, before in self._identified.values():
            for name, now in self.trainable.identify(settings).items():
                if now != before.get(name):
                    raise StudyError(f"the {name} changed while the study was running; run it again")

    def check_inputs_unchanged(self, until: float) -> None:
        """One look, which may be slow, vouches for every run that had finished before it."""
        if until < self._checked:
            return
        self._checked = time.monotonic()
        for path, before in self._stamps.items():
            if not path.exists() or stamp(path) != before:
                raise StudyError(f"{path} changed while the study was running; run it again")

    def _code_key(self, entry: Entry) -> dict[str, str]:
        if entry not in self.code:
            self.code[entry] = code_sources.snapshot(entry)
        return {f"the code of {name}": value for name, value in self.code[entry].digests.items()}
