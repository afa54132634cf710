"""Runs and their ids. An id says what is asked for; a result adds what it was trained on, as its `Usage`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from study.protocol import Settings
from study.spec.schema import Metric
from study.support.files import digest


@dataclass(frozen=True)
class Configuration:
    """All of a run but its seed."""

    settings: Settings
    metric: Metric
    key: Mapping[str, str]  # the parts of its id, by names that tell the user what changed
    code: Mapping[str, str]  # digests by file
    named: Sequence[Path] = ()  # the files and folders that its parameters or its command name
    first_stage: Configuration | None = None
    scoring: Mapping[str, str] = field(default_factory=dict)  # entries by metric
    folds: int | None = None
    fold: int | None = None

    @cached_property
    def id(self) -> str:
        return digest(self.key)

    @cached_property
    def by_fold(self) -> Sequence[Configuration]:
        """What a seed trains: one for each fold, or just this one."""
        if not self.folds:
            return [self]
        return [
            replace(
                self,
                key={**self.key, "the fold": str(fold)},
                fold=fold,
                first_stage=self.first_stage and self.first_stage.by_fold[fold],
            )
            for fold in range(self.folds)
        ]


@dataclass(frozen=True)
class Run:
    configuration: Configuration
    seed: int
    arm: str  # its label
    label: str
    timeout: float | None = None
    is_reference: bool = False
    search: str = ""  # the key of the search that asks for it as a trial

    @cached_property
    def id(self) -> str:
        """A trial has no test score, so it is not the final run on its seed. Which search asks makes no difference."""
        return digest([self.configuration.id, self.seed, bool(self.search)])

    @cached_property
    def first_stage(self) -> Run | None:
        earlier = self.configuration.first_stage
        return (
            Run(earlier, self.seed, self.arm, f"first stage of {self.label}", self.timeout)
            if earlier
            else None
        )

    def with_stages(self) -> Iterator[Run]:
        """Its first stages, and then itself."""
        if self.first_stage:
            yield from self.first_stage.with_stages()
        yield self
