"""Files for nodes that share no disk with the driver. They pass through Ray's object store, once for each node."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import ray

from study.engine.workspace import Workspace
from study.support.files import build_once, cache_folder, content_digest, digest, files_under

CHUNK_BYTES = 32 << 20


@dataclass(frozen=True)
class Shipment:
    key: str
    name: str
    files: Sequence[tuple[str, int, int]]  # each one's path below `name`, its size and its mode
    chunks: Sequence[Any]  # of all files, end to end

    @classmethod
    def of(cls, path: Path, key: str, name: str = "") -> Shipment:
        files, chunks, buffer = [], [], bytearray()
        for file in files_under(path):
            with file.open("rb") as stream:
                while piece := stream.read(CHUNK_BYTES - len(buffer)):
                    buffer += piece
                    if len(buffer) == CHUNK_BYTES:
                        chunks.append(ray.put(bytes(buffer)))
                        buffer.clear()
                files.append((str(file.relative_to(path)), stream.tell(), file.stat().st_mode))
        return cls(key, name or path.name, files, [*chunks, ray.put(bytes(buffer))])

    def receive(self) -> Path:
        return build_once(cache_folder() / "shipped" / self.key, self._write) / self.name

    def _write(self, draft: Path) -> None:
        chunks, rest = map(ray.get, self.chunks), memoryview(b"")
        for name, size, mode in self.files:
            file = draft / self.name / name
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("wb") as stream:
                while size:
                    rest = rest or memoryview(next(chunks))
                    written = stream.write(rest[:size])
                    rest, size = rest[written:], size - written
            file.chmod(mode)


def shipped(workspace: Workspace, declared: Sequence[Path]) -> Workspace:
    """With the project's copied files, and those of its large ones that the spec names."""
    snapshot = workspace.snapshot
    if snapshot is None:
        return workspace
    links = [link for link in map(Path, snapshot.links) if any(map(link.is_relative_to, declared))]
    parcels = {
        link: Shipment.of(link, digest([link.name, content_digest(link)])) for link in links if link.exists()
    }
    if snapshot.files:
        parcels[snapshot.store] = Shipment.of(snapshot.store, content_digest(snapshot.store), "project")
    return replace(workspace, parcels=parcels)
