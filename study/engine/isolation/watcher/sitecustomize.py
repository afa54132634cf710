"""Notes what a run reads, writes and imports, and keeps its writes away from the user's files.

Every Python that a run starts loads this file, whatever its version and environment, so it uses only the
standard library. Each note is a line of JSON: a kind and a path.
"""

from __future__ import annotations

import functools
import hashlib
import importlib.machinery
import importlib.util
import json
import os
import re
import shutil
import sys
import threading
from collections.abc import Callable
from typing import Any

VARIABLE = "STUDY_WATCH"
MOST_NOTES = 10_000  # of one kind in one process: a data set may have a million files
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
LIBRARY = re.compile(r"(.*/(?:site|dist)-packages)/([^/.]+)")
WEIGHTS = (".pt", ".pth", ".ckpt", ".safetensors", ".keras")
# These open their file outside Python: module, function, and the position and name of the path.
NATIVE_WRITERS = [
    ("torch", "save", 1, "f"),
    ("torch.jit", "save", 1, "f"),
    ("safetensors.torch", "serialize_file", 1, "filename"),
    ("pyarrow.parquet", "write_table", 1, "where"),
]


class UnsafeAccess(RuntimeError):
    """No OSError, which scripts catch and pass over."""


class Watcher:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.root = settings["root"]  # the run's copy of the project lies below it, by its absolute path
        self.copies = [self.root, *settings["other_roots"]]
        self.trees, self.named = tuple(settings["trees"]), tuple(settings["named"])
        self.log, self.owners = settings["log"], settings["owners"]
        self.scratch = os.path.dirname(self.owners)
        self.noted: dict[str, set[str]] = {kind: set() for kind in ("read", "listed", "written", "imported")}
        self.unguarded = list(NATIVE_WRITERS)

    def on_open(self, file: Any, mode: Any, flags: int) -> None:
        path = _absolute(file)
        if not path or "/__pycache__/" in path:
            return
        if flags & WRITING:
            if flags & os.O_RDWR and not flags & (os.O_TRUNC | os.O_EXCL):
                self.on_read(path)
            self.on_write(path, replaces=bool(flags & os.O_TRUNC))
        else:
            self.on_read(path)

    def on_read(self, path: str) -> None:
        if path not in self.noted["written"]:
            if self._original(path) and not os.path.isdir(path):
                self._note("read", path)
        elif self._is_shared(path) and self._owner(path) not in (self.log, None):
            raise UnsafeAccess(
                f"another run has replaced {path} since this one wrote it; write to a relative path, "
                "which each run has to itself"
            )

    def on_write(self, path: str, replaces: bool = True) -> None:
        if path.startswith(self.root + "/"):
            if replaces:
                self._refuse_leftover_checkpoint(path)
            self._make_private(path, with_content=not replaces)
        elif replaces and self._is_shared(path):
            self._refuse_overwrite(path)
            with open(self._owner_file(path), "w") as file:
                file.write(self.log)
        elif not self._is_shared(path):
            return
        self._note("written", path)

    def on_rename(self, source: Any, target: Any, *folders: Any) -> None:
        if all(folder in (None, -1) for folder in folders):
            self.on_remove(source)
            self.on_write(_absolute(target))

    def on_remove(self, file: Any, folder: Any = None) -> None:
        path = _absolute(file) if folder in (None, -1) else ""
        if path.startswith(self.root + "/"):
            self._make_private(os.path.dirname(path))
        elif self._is_shared(path):
            self._refuse_overwrite(path)

    def on_change(self, file: Any, *_: Any) -> None:
        """For what changes a file or folder in place, and for entering one."""
        path = _absolute(file)
        if path.startswith(self.root + "/"):
            self._make_private(path)

    def on_make_folder(self, file: Any, *_: Any) -> None:
        self.on_change(os.path.dirname(_absolute(file)))

    def on_link(self, source: Any, target: Any, *_: Any) -> None:
        self.on_make_folder(target)

    def on_list(self, folder: Any) -> None:
        path = _absolute("." if folder is None else folder)
        if self._original(path) and not _is_importing():
            self._note("listed", path)

    def on_exec(self, code: Any) -> None:
        self.on_import("", getattr(code, "co_filename", None))

    def on_import(self, name: str, file: str | None, *_: Any) -> None:
        library = LIBRARY.match(file or "")
        if library:
            self._note("imported", library.group(0))
            self.guard_native_writers()
        elif file and not file.startswith("<"):
            self.on_read(_absolute(file))

    def guard_native_writers(self) -> None:
        for writer in list(self.unguarded):
            module, name, position, keyword = writer
            namespace = getattr(sys.modules.get(module), "__dict__", {})
            if name in namespace:
                self.unguarded.remove(writer)
                if not getattr(namespace[name], "is_guarded", False):
                    namespace[name] = _guarded(namespace[name], position, keyword)

    def _original(self, path: str) -> str:
        """The user's own path for a file of the project; nothing for any other."""
        for root in self.copies:
            if path.startswith(root + "/"):
                return path[len(root) :]
        is_inside = any(path.startswith(tree + "/") for tree in self.trees) and not LIBRARY.match(path)
        return path if is_inside and not path.startswith(self.scratch) else ""

    def _is_shared(self, path: str) -> bool:
        """Whether other runs, or the user, may use the same path. Hidden folders hold libraries' own caches."""
        return (
            bool(path)
            and "/." not in path
            and not path.startswith((self.scratch, "/dev/", "/proc/", "/sys/"))
        )

    def _owner_file(self, path: str) -> str:
        return os.path.join(self.owners, hashlib.sha256(os.fsencode(path)).hexdigest())

    def _owner(self, path: str) -> str | None:
        """The log of the run that last replaced a shared file."""
        try:
            with open(self._owner_file(path)) as file:
                return file.read() or None
        except FileNotFoundError:
            return None

    def _refuse_overwrite(self, path: str) -> None:
        if self._original(path) and os.path.isfile(path) and os.path.getsize(path) and not self._owner(path):
            raise UnsafeAccess(
                f"the run would replace or remove your file {path}; write to a relative path, which each run "
                "has to itself, or move the file away"
            )

    def _refuse_leftover_checkpoint(self, path: str) -> None:
        original = self._original(path)
        is_named = any(original == name or original.startswith(name + "/") for name in self.named)
        if (
            path in self.noted["read"]
            and path.endswith(WEIGHTS)
            and os.path.exists(original)
            and not is_named
        ):
            raise UnsafeAccess(
                f"the run loaded {original} and now saves over it, so it has gone on from the checkpoint of an "
                "earlier training; move that file away, or list it under `inputs` if every run should start there"
            )

    def _make_private(self, path: str, with_content: bool = True) -> None:
        """Replace each link to the user's files on the way to `path` by something of the run's own."""
        place = self.root
        for part in path[len(self.root) + 1 :].split("/"):
            place = os.path.join(place, part)
            target = os.readlink(place) if os.path.islink(place) else ""
            if not target.startswith("/") or target.startswith(self.root + "/"):
                continue
            os.unlink(place)
            if os.path.isdir(target):
                os.mkdir(place)
                for name in os.listdir(target):
                    link(os.path.join(target, name), os.path.join(place, name))
            elif with_content and os.path.isfile(target):
                shutil.copyfile(target, place)

    def _note(self, kind: str, path: str) -> None:
        noted = self.noted[kind]
        if path not in noted and len(noted) < MOST_NOTES:
            noted.add(path)
            note(self.log, kind, [path])


HANDLERS = {
    "open": "on_open",
    "exec": "on_exec",
    "import": "on_import",
    "os.rename": "on_rename",
    "os.remove": "on_remove",
    "os.rmdir": "on_remove",
    "os.mkdir": "on_make_folder",
    "os.link": "on_link",
    "os.symlink": "on_link",
    "os.listdir": "on_list",
    "os.scandir": "on_list",
    "os.chdir": "on_change",
    "os.truncate": "on_change",
    "shutil.rmtree": "on_change",
    "sqlite3.connect": "on_change",
}
_current: list[Watcher] = []
_busy = threading.local()


def watch(settings: dict[str, Any]) -> None:
    """From now on, in this process and in all that it starts. It replaces an earlier watcher."""
    if not _current:
        sys.addaudithook(_audit)
    _current[:] = [Watcher(settings)]
    _current[0].guard_native_writers()
    os.environ[VARIABLE] = json.dumps(settings)
    folders = [os.path.dirname(__file__), *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys(folders))


def note(log: str, kind: str, paths: list[str]) -> None:
    """One write, so that the lines of several processes do not mix."""
    with open(log, "ab", buffering=0) as file:
        file.write("".join(json.dumps([kind, path]) + "\n" for path in paths).encode())


def link(target: str, place: str) -> None:
    """With an access time of zero, which shows that nothing has followed it yet."""
    os.symlink(target, place)
    os.utime(place, (0, 0), follow_symlinks=False)


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event in HANDLERS and not getattr(_busy, "now", False):
        _busy.now = True
        try:
            getattr(_current[0], HANDLERS[event])(*arguments)
        finally:
            _busy.now = False


def _guarded(write: Callable[..., Any], position: int, keyword: str) -> Callable[..., Any]:
    @functools.wraps(write)
    def guarded(*arguments: Any, **options: Any) -> Any:
        file = arguments[position] if len(arguments) > position else options.get(keyword)
        _audit("open", (file, "w", os.O_WRONLY | os.O_TRUNC))
        return write(*arguments, **options)

    guarded.is_guarded = True  # type: ignore[attr-defined]
    return guarded


def _absolute(file: Any) -> str:
    return os.path.abspath(os.fsdecode(file)) if isinstance(file, (str, bytes, os.PathLike)) else ""


def _is_importing() -> bool:
    """Python and importlib.metadata list every folder on sys.path."""
    return "importlib" in sys._getframe(3).f_code.co_filename


def _load_the_hidden_sitecustomize() -> None:
    others = [folder for folder in sys.path if folder != os.path.dirname(__file__)]
    spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
    if spec and spec.loader:
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


if __name__ == "sitecustomize":
    _load_the_hidden_sitecustomize()
    if VARIABLE in os.environ and os.path.exists(os.path.dirname(json.loads(os.environ[VARIABLE])["log"])):
        watch(json.loads(os.environ[VARIABLE]))
