"""Gives a worker the study's code and files: in place on the driver's machine, else copied once per node."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from study.protocol import Entry, Settings, Trainable
from study.support.files import build_once, cache_folder, content_digest, digest, files_under
from study.trainables import loading
from study.trainables import sources as code_sources
from study.trainables.function import trainable_of
from study.trainables.program import Program

CHUNK_BYTES = 32 << 20


@dataclass(frozen=True)
class Shipment:
    """Files in Ray's object store, by their absolute path on the driver."""

    key: str
    chunks: Mapping[str, Sequence[Any]]

    @classmethod
    def of(
        cls, key: str, paths: Sequence[Path], sources: Mapping[str, bytes], put: Callable[[bytes], Any]
    ) -> "Shipment":
        chunks = {name: [put(source)] for name, source in sources.items()}
        for file in (file for path in paths for file in files_under(path) if str(file) not in sources):
            with file.open("rb") as stream:
                chunks[str(file)] = list(map(put, iter(lambda: stream.read(CHUNK_BYTES), b"")))
        return cls(key, chunks)

    def receive(self) -> Path:
        """The folder on this node that stands for the driver's root."""
        import ray

        def write(draft: Path) -> None:
            for name, chunks in self.chunks.items():
                file = _below(draft, name)
                file.parent.mkdir(parents=True, exist_ok=True)
                with file.open("wb") as stream:
                    stream.writelines(map(ray.get, chunks))

        return build_once(cache_folder() / "shipped" / self.key, write)


@dataclass
class Workspace:
    entry: str
    is_function: bool
    sources: Mapping[str, bytes]
    roots: Sequence[Path]
    inputs: Mapping[str, Path]
    scratch: Path  # for runs in progress; the driver removes its own, whatever became of the workers
    folder: Path = field(default_factory=Path.cwd)
    shipment: Shipment | None = None
    checkpoint_seconds: float = 0
    uses_gpu: bool = False
    _root: Path = Path("/")

    @classmethod
    def of(cls, program: Program, put: Callable[[bytes], Any] | None = None, **options: Any) -> "Workspace":
        """With `put`, workers are taken to share no disk with the driver."""
        found = program.code.values()
        sources = {name: source for each in found for name, source in each.sources.items()}
        roots = list(dict.fromkeys(root for each in found for root in each.roots))
        workspace = cls(program.entry, program.is_function, sources, roots, program.inputs, **options)
        if put:  # Ray itself ships this package
            workspace.sources = {}
            own = {
                name: source
                for name, source in sources.items()
                if not Path(name).is_relative_to(code_sources.PACKAGE)
            }
            paths = list(program.inputs.values())
            key = digest(
                [
                    {name: source.hex() for name, source in own.items()},
                    {str(p): content_digest(p) for p in paths},
                ]
            )
            workspace.shipment = Shipment.of(key, paths, own, put)
        return workspace

    def enter(self) -> Trainable:
        """Make this process look like the driver's: the same working folder, imports and relative paths."""
        self._root = self.shipment.receive() if self.shipment else self._root
        self.local(self.folder).mkdir(parents=True, exist_ok=True)
        os.chdir(self.local(self.folder))
        sys.path[:0] = [
            root for root in map(str, map(self.local, self.roots)) if root not in sys.path[: len(self.roots)]
        ]
        sys.argv = sys.argv[:1]
        loading.pin(self.sources)
        loading.watch_execution()
        return trainable_of(self._local_entry(self.entry), self.is_function)

    def local(self, path: Path | str) -> Path:
        return _below(self._root, path)

    def local_settings(self, settings: Settings) -> Settings:
        return {key: self._local_entry(v) if isinstance(v, Entry) else v for key, v in settings.items()}

    def local_inputs(
        self, prepared: Mapping[str, Path], shipments: Mapping[Path, Shipment]
    ) -> dict[str, Path]:
        received = {
            name: _below(shipments[p].receive(), p) if shipments else p for name, p in prepared.items()
        }
        return {name: self.local(path) for name, path in self.inputs.items()} | received

    def _local_entry(self, entry: str) -> Entry:
        return Entry(self.local(entry) if entry.startswith("/") else entry)


def _below(root: Path, path: Path | str) -> Path:
    return root / Path(path).relative_to("/")
