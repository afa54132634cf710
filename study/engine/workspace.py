"""What a node needs in order to train one study's runs, as plain data."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from study.protocol import Trainable
from study.store.depot import Depot
from study.trainables.command import Command
from study.trainables.function import Function
from study.trainables.snapshot import Snapshot

if TYPE_CHECKING:
    from study.trainables.program import Program
    from study.trainables.runs import Configuration


class Parcel(Protocol):
    """A file or folder of the driver's, on its way to a node with another disk."""

    def receive(self) -> Path: ...


@dataclass(frozen=True)
class Workspace:
    """Its paths are the driver's."""

    trainable: Trainable | str  # or the entry of one, which only a run's process may import
    folder: Path  # where runs start
    snapshot: Snapshot | None  # none for the zoo, which needs no working folder
    trees: Sequence[Path]  # the project's folders
    import_path: Sequence[str]
    inputs: Mapping[str, Path]
    libraries: Sequence[str]  # imported once for each node
    preload: Sequence[str]  # the user's modules, likewise
    scratch: Path  # for runs in progress
    depot: Depot
    threads: int
    checkpoint_seconds: float
    environment: Mapping[str, str]  # on other machines, only what is added to their own
    is_remote: bool = False
    uses_gpu: bool = False
    parcels: Mapping[Path, Parcel] = field(default_factory=dict)  # the snapshot's store, and declared links

    @classmethod
    def of(
        cls,
        program: Program,
        configurations: Sequence[Configuration],
        scratch: Path,
        depot: Depot,
        threads: int,
        checkpoint_seconds: float,
        is_remote: bool = False,
    ) -> Workspace:
        project, is_ours = program.project, isinstance(program.trainable, Function | Command)
        import_path = [*program.roots, *(Path(folder).resolve() for folder in sys.path)]
        if is_remote:
            import_path = [
                folder
                for folder in import_path
                if project.snapshot and str(folder) in project.snapshot.folders
            ]
        named = {name: os.environ[name] for name in program.variables if name in os.environ}
        return cls(
            trainable=program.trainable if is_ours else str(program.entry),
            folder=project.folder,
            snapshot=project.snapshot,
            trees=project.trees,
            import_path=list(dict.fromkeys(map(str, import_path))),
            inputs=program.inputs,
            libraries=program.libraries(configurations),
            preload=[Path(name).stem if name.endswith(".py") else name for name in program.preload],
            scratch=scratch,
            depot=depot,
            threads=threads,
            checkpoint_seconds=checkpoint_seconds,
            environment=named if is_remote else dict(os.environ),
            is_remote=is_remote,
        )

    def variables(self) -> dict[str, str]:
        """The environment of a run on this node."""
        ours = {"OMP_NUM_THREADS": str(self.threads), "PYTHONUNBUFFERED": "1"}
        defaults = {"PYTHONHASHSEED": "0", "GIT_OPTIONAL_LOCKS": "0"}  # a look at git must not write to .git
        variables = {**defaults, **(os.environ if self.is_remote else {}), **self.environment, **ours}
        if variables.get("PYTHONBREAKPOINT", "").startswith(
            "ray."
        ):  # Ray has set it, and a run is no task of Ray's
            del variables["PYTHONBREAKPOINT"]
        return variables

    def here(self, path: Path) -> Path:
        return self.parcels[path].receive() if path in self.parcels else path
