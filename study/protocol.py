"""What the engine and a trainable know of each other.

A trainable is a function `fit(params, seed)` or `fit(params, seed, context)`. It returns one result
or yields one per epoch:

    {"train": {"loss": 0.3}, "dev": {"accuracy": 0.91}, "test": {"accuracy": [1, 0, 1, 1]}}

A value is a number, or one number per example. An epoch may lack its dev score, and may give its own
number as "epoch". A result with only "test" is not an epoch: it holds the scores of the best epoch so
far, so that the test set need be scored only once. With `scoring:` in the spec, a split may give
"predictions" and "labels", from which those metrics are computed.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Settings = dict[str, Any]  # flat, by dotted name: {"model.hops": 3}
Result = Mapping[str, Any]
Mode = Literal["max", "min"]


class Location(str):
    """A setting that names a file or folder, as an absolute path or a URL.

    A run's id holds its content in place of its name, and tables show it relative to the spec.
    """

    @classmethod
    def of(cls, name: str, folder: Path) -> Location:
        return cls(name if "://" in name else (folder / Path(name).expanduser()).resolve())


class Entry(str):
    """A setting that names code, as `/absolute/file.py:name` or `package.module:name`.

    The engine hashes and ships that code with the local modules it imports.
    """

    @classmethod
    def of(cls, reference: str, folder: Path) -> Entry:
        module, _, name = reference.rpartition(":")
        return cls(f"{Location.of(module, folder)}:{name}" if module.endswith(".py") else reference)


@dataclass(frozen=True)
class Layer:
    """Settings from one place: an extended file, the spec, the command line, a group or a variant."""

    values: Settings
    folder: Path = field(default_factory=Path.cwd)  # what its relative paths start from
    origin: str = "the settings"


@dataclass(frozen=True)
class Context:
    """Where and how one run trains."""

    artifacts: Path  # files left here are kept with a final run
    checkpoint: Path  # files written here before a yield come back as `resume` after a fault
    resume: Path | None = None  # go on with the epoch after this checkpoint; `artifacts` is restored too
    inputs: Mapping[str, Path] = field(default_factory=dict)
    device: str = "cpu"
    rank: int = 0  # only rank 0's results and files count
    world_size: int = 1  # above 1, torch.distributed is initialised
    metric: str = ""  # picks the best epoch on dev; of equal epochs, the first
    mode: Mode = "max"
    final: bool = True  # a search trial needs no test score and no artifact
    fold: int | None = None  # with `folds:` in the spec, the one to test on, counted from 0
    folds: int | None = None
    scoring: Mapping[str, Callable[[Any, Any], float]] = field(default_factory=dict)  # the spec's, by metric
    report: Callable[[Result], None] = lambda result: (
        None
    )  # in place of `yield`, where a framework owns the loop


@dataclass(frozen=True)
class Description:
    """What a report says about the data behind a configuration."""

    notes: Sequence[str] = ()
    examples: Mapping[str, Sequence[tuple[str, str]]] = field(default_factory=dict)  # split: (id, text)


class Trainable:
    """A trainable with hooks. `warm_up`, `fit` and `fit_together` run on workers, the rest on the driver.

    Every `settings` argument is a return value of `resolve`.
    """

    def resolve(self, layers: Sequence[Layer]) -> Settings:
        """Merge, check and complete the layers, leaving out settings without effect.

        Resolving a resolved configuration changes nothing. Raises `SettingError`.
        """
        return {key: value for layer in layers for key, value in layer.values.items()}

    def metrics(self, settings: Settings) -> Sequence[str]:
        """The dev metrics that a run will report, the default first; empty where they are unknown."""
        return ()

    def identify(self, settings: Settings) -> Mapping[str, str]:
        """Fingerprints of all that a result depends on besides settings and code, such as its data."""
        return {}

    def describe(self, settings: Settings) -> Description:
        return Description()

    def references(self, settings: Settings) -> Mapping[str, Settings]:
        """Untrained systems to show beside a baseline, each as resolved settings for `fit`."""
        return {}

    def first_stage(self, settings: Settings) -> Settings | None:
        """A run to finish first, on the same seed. Its artifacts arrive as `inputs["first_stage"]`."""
        return None

    def prepare(self, settings: Settings) -> Mapping[str, Path]:
        """Do once what runs can share. The paths, whose content never changes, join `context.inputs`."""
        return {}

    def companions(self, settings: Settings, gpu: bool) -> int:
        """How many seeds are worth handing to `fit_together` at once."""
        return 1

    def libraries(self, settings: Settings) -> Sequence[str]:
        """Installed modules that are slow to import. Each node imports them once, and forks its runs from there."""
        return ()

    def warm_up(self, settings: Settings) -> None:
        """Called in a run's process before its clock starts, for what should count toward no time or timeout."""

    def fit(self, settings: Settings, seed: int, context: Context) -> Iterator[Result]:
        raise NotImplementedError

    def fit_together(
        self, settings: Settings, contexts: Mapping[int, Context]
    ) -> Iterator[tuple[int, Result]]:
        """Train several seeds side by side, yielding each result with its seed."""
        raise NotImplementedError
