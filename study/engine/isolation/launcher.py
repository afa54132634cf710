"""A connection to this node's fork server, which it starts if there is none."""

import os
import pickle
import socket
import subprocess
import sys
import tempfile
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from filelock import FileLock

from study.engine.isolation.fork_server import SETUP, Setup
from study.engine.isolation.request import ACCESSES, OUTPUT, Surroundings
from study.engine.isolation.working_copy import WorkingCopy
from study.engine.workspace import Workspace
from study.support.files import cache_folder, digest
from study.trainables.sources import PACKAGE

START = (
    "import sys, pathlib; sys.path.insert(0, sys.argv[1]); from study.engine.isolation.fork_server import main; "
    "del sys.path[0]; main(pathlib.Path(sys.argv[2]), int(sys.argv[3]))"
)


class Launcher:
    def __init__(self, workspace: Workspace, scratch: Path | None = None, interactive: bool = False) -> None:
        """The server removes `scratch` once this process is gone. An interactive one keeps the terminal."""
        self.workspace, self.interactive = workspace, interactive
        project = str(workspace.snapshot.store) if workspace.preload and workspace.snapshot else ""
        key = digest([workspace.libraries, workspace.threads, workspace.preload, project])[:8]
        self._place = workspace.scratch / key
        workspace.scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(f"{self._place}.lock"):
            try:
                self.connection = self._connect()
            except OSError:
                self.connection = self._start()
            self.folder = Path(self._place.with_suffix(".folder").read_text())  # the server's own
        self.connection.send(str(scratch or ""))

    @property
    def preload_root(self) -> str:
        return str(self.folder / "project")

    def close(self) -> None:
        self.connection.close()

    def _connect(self) -> Connection:
        with socket.socket(socket.AF_UNIX) as client, _Address(self._place) as address:
            client.connect(address)
            return Connection(client.detach())

    def _start(self) -> Connection:
        workspace = self.workspace
        folder = Path(tempfile.mkdtemp(prefix="server-", dir=workspace.scratch))
        self._place.with_suffix(".folder").write_text(str(folder))
        preloading = None
        if workspace.preload:
            preloading = surroundings(workspace, WorkingCopy(workspace, folder / "project").root, folder)
        (folder / SETUP).write_bytes(pickle.dumps(Setup(workspace.libraries, workspace.preload, preloading)))
        self._place.unlink(missing_ok=True)
        with socket.socket(socket.AF_UNIX) as listener, (folder / OUTPUT).open("wb") as log:
            with _Address(self._place) as address:
                listener.bind(address)
            listener.listen(socket.SOMAXCONN)
            connection = self._connect()  # it waits in the queue while the server imports
            streams: dict[str, Any] = (
                {} if self.interactive else {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            )
            # A library that asks torch for a GPU at import must not start CUDA, which no fork could then use.
            variables = workspace.variables() | {"PYTORCH_NVML_BASED_CUDA_CHECK": "1"}
            words = [
                sys.executable,
                "-P",
                "-u",
                "-c",
                START,
                str(PACKAGE.parent),
                str(folder),
                str(listener.fileno()),
            ]
            self._starter = subprocess.Popen(
                words,
                env=variables,
                cwd=folder,
                pass_fds=[listener.fileno()],
                start_new_session=True,
                **streams,
            )
        return connection


class _Address:
    """A socket's path may have only about 100 letters, so it is reached through its open folder."""

    def __init__(self, place: Path) -> None:
        self.folder, self.name = os.open(place.parent, os.O_RDONLY), place.name

    def __enter__(self) -> str:
        return f"/proc/self/fd/{self.folder}/{self.name}"

    def __exit__(self, *_: object) -> None:
        os.close(self.folder)


def surroundings(
    workspace: Workspace,
    root: str,
    attempt: Path,
    named: tuple[Path, ...] = (),
    other_roots: tuple[str, ...] = (),
) -> Surroundings:
    """`root` holds a copy of the project; with none, a process starts in its attempt's folder, unwatched."""
    environment = workspace.variables()
    if not root or not workspace.snapshot:
        return Surroundings(attempt, workspace.import_path, environment, None)
    copied = workspace.snapshot.folders

    def in_copy(folder: str) -> str:
        return (
            root + folder
            if folder in copied and any(map(Path(folder).is_relative_to, workspace.trees))
            else folder
        )

    environment["PWD"] = f"{root}{workspace.folder}"
    if "PYTHONPATH" in environment:
        environment["PYTHONPATH"] = os.pathsep.join(map(in_copy, environment["PYTHONPATH"].split(os.pathsep)))
    watch = {
        "root": root,
        "other_roots": list(other_roots),
        "places": {**{str(tree): str(tree) for tree in workspace.trees}, **workspace.snapshot.aliases},
        "named": list(map(str, named)),
        "starting_points": [str(path) for path in (*filter(Path.is_file, named), *workspace.inputs.values())],
        "log": str(attempt / ACCESSES),
        "scratch": str(workspace.scratch),
        "owners": [str(workspace.scratch / "owners"), str(cache_folder() / "owners")],
    }
    return Surroundings(
        Path(environment["PWD"]), list(map(in_copy, workspace.import_path)), environment, watch
    )
