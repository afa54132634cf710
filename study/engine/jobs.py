"""What the driver sends to a worker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.protocol import Mode, Settings

if TYPE_CHECKING:
    from study.trainables.runs import Run


@dataclass(frozen=True)
class Task:
    """Seeds of one configuration that train side by side; usually just one."""

    settings: Settings
    metric: str
    mode: Mode
    run_ids: Mapping[int, str]  # by seed
    prepared: Mapping[str, Path] = field(default_factory=dict)
    stored: Mapping[str, str] = field(default_factory=dict)  # inputs that are archives in the store
    checkpoints: Mapping[str, str] = field(default_factory=dict)  # their names in the store, by run id
    named: Sequence[Path] = ()  # the files and folders that its settings name
    final: bool = True
    timeout: float | None = None
    scoring: Mapping[str, str] = field(default_factory=dict)
    folds: int | None = None
    fold: int | None = None

    @classmethod
    def of(
        cls,
        runs: Sequence[Run],
        prepared: Mapping[str, Path],
        checkpoints: Mapping[str, str] | None = None,
        stored: Mapping[str, str] | None = None,
    ) -> Task:
        configuration = runs[0].configuration
        return cls(
            settings=configuration.settings,
            metric=configuration.metric.name,
            mode=configuration.metric.mode,
            run_ids={run.seed: run.id for run in runs},
            prepared=prepared,
            stored=stored or {},
            checkpoints=checkpoints or {},
            named=configuration.named,
            final=not runs[0].search,
            timeout=runs[0].timeout,
            scoring=configuration.scoring,
            folds=configuration.folds,
            fold=configuration.fold,
        )


@dataclass
class Job:
    """One Tune trial. It has several tasks only where runs are very short."""

    study: int  # which of the invocation's studies, and so which workspace
    tasks: Sequence[Task]
    config: dict[str, Any]  # what Tune's callbacks see
    in_trainer: bool = False
    gpu: float = 0  # the share that it asks of Ray
    excluded: frozenset[str] = frozenset()  # the ids of nodes that it must stay off
    shipments: Mapping[Path, Any] = field(default_factory=dict)  # how other nodes get the prepared files

    @property
    def selector(self) -> dict[str, str] | None:
        """Ray's label selector for the nodes that it may train on."""
        return {"ray.io/node-id": f"!in({','.join(sorted(self.excluded))})"} if self.excluded else None

    def __deepcopy__(self, memo: Any) -> Job:
        """Tune keeps several copies of each trial's config for ever. Emptying this one frees them all."""
        return self

    def __repr__(self) -> str:
        return "job"
