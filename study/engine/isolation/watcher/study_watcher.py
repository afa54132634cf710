"""Notes what a run reads, writes and imports, and keeps its writes away from the user's files.

Each note is a line of JSON: a kind and a path.
"""

from __future__ import annotations

import collections
import functools
import json
import os
import re
import sys
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING or __package__:
    from . import study_links as links
    from .study_sharing import Sharing
else:
    import study_links as links
    from study_sharing import Sharing

VARIABLE = "STUDY_WATCH"
MOST_NOTES = 10_000  # of one kind in one process: a data set may have a million files
WRITING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
LIBRARY = re.compile(r"(.*/(?:site|dist)-packages)/([^/.]+)")
# These open their file outside Python: module, function, and the position and name of the path.
NATIVE_WRITERS = [
    ("torch", "save", 1, "f"),
    ("torch.jit", "save", 1, "f"),
    ("safetensors.torch", "serialize_file", 1, "filename"),
    ("pyarrow.parquet", "write_table", 1, "where"),
]


class Watcher:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.root = settings["root"]  # the run's copy of the project lies below it, by its absolute path
        self.copies = [self.root, *settings["other_roots"]]
        self.places = settings[
            "places"
        ]  # the real path of each part of the project, and its path in the project
        self.named = tuple(f"{path}/" for path in settings["named"])
        self.log, self.scratch = settings["log"], settings["scratch"]
        self.sharing = Sharing(settings["owners"], self.log, settings["starting_points"])
        self.noted: dict[str, set[str]] = collections.defaultdict(set)
        self.unguarded = list(NATIVE_WRITERS)

    def on_open(self, file: Any, mode: Any, flags: int) -> None:
        path = _absolute(file)
        if not path:
            return
        if not flags & WRITING or (flags & os.O_RDWR and not flags & (os.O_TRUNC | os.O_EXCL)):
            self.on_read(path)
        if flags & WRITING:
            self.on_write(path, replaces=bool(flags & os.O_TRUNC))

    def on_read(self, path: str) -> None:
        if path in self.noted["written"]:
            if self._is_shared(path):
                self.sharing.check_still_ours(path)
        elif not os.path.isdir(path):
            self.sharing.note_loading(path)
            self._note_in_project("read", path)

    def on_write(self, path: str, replaces: bool = True) -> None:
        if self._is_private(path):
            if replaces:
                self.sharing.check_not_resumed(path, self._original(path))
            self._make_private(path, with_content=not replaces)
        elif not self._is_shared(path):
            return
        elif replaces:
            self.sharing.check_not_resumed(path, path)
            self.on_remove(path)
            self.sharing.take(path, lastingly=bool(self._original(path)))
        self._note("written", path)

    def on_rename(self, source: Any, target: Any, *folders: Any) -> None:
        if all(folder in (None, -1) for folder in folders):
            self.on_remove(source)
            self.on_write(_absolute(target))

    def on_remove(self, file: Any, folder: Any = None) -> None:
        path = _absolute(file) if folder in (None, -1) else ""
        if self._is_private(path):
            self._make_private(os.path.dirname(path))
        elif self._is_shared(path) and self._original(path):
            self.sharing.check_not_the_users(path)

    def on_remove_tree(self, file: Any, folder: Any = None) -> None:
        self.on_remove(file, folder)
        self.on_change(file)

    def on_change(self, file: Any, *_: Any) -> None:
        """For what changes a file or folder in place, and for entering one."""
        if self._is_private(_absolute(file)):
            self._make_private(_absolute(file))

    def on_database(self, file: Any) -> None:
        if os.path.isfile(_absolute(file)):
            self._note_in_project("read", _absolute(file))
        self.on_change(file)

    def on_make_folder(self, file: Any, *_: Any) -> None:
        self.on_change(os.path.dirname(_absolute(file)))

    def written_files(self) -> list[str]:
        """In the run's own folder."""
        return [path for path in self.noted["written"] if self._is_private(path) and os.path.isfile(path)]

    def on_link(self, source: Any, target: Any, *_: Any) -> None:
        self.on_make_folder(target)

    def on_list(self, folder: Any) -> None:
        caller = sys._getframe(2).f_code
        # Imports list every folder on sys.path, and a pattern is noted as such.
        if not re.search(r"importlib|/glob\.py$", caller.co_filename) and caller.co_name != "_scandir":
            self._note_in_project("listed", _absolute("." if folder is None else folder))

    def on_walk(self, top: Any, *_: Any) -> None:
        if self._is_private(_absolute(top)):
            links.make_walkable(self.root, _absolute(top))

    def on_glob(self, pattern: Any, recursive: bool = True, folder: Any = None, *_: Any) -> None:
        self._note_in_project(
            "globbed", os.path.normpath(os.path.join(_absolute(folder or "."), os.fsdecode(pattern)))
        )

    def on_path_glob(self, folder: Any, pattern: Any) -> None:
        if "**" in str(pattern):
            self.on_walk(folder)
        self.on_glob(str(pattern), folder=folder)

    def on_path_rglob(self, folder: Any, pattern: Any) -> None:
        self.on_path_glob(folder, f"**/{pattern}")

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
        if not path.startswith(self.scratch) and not LIBRARY.match(path):
            for real, in_project in self.places.items():
                if (path + "/").startswith(real + "/"):
                    return in_project + path[len(real) :]
        return ""

    def _make_private(self, path: str, with_content: bool = True) -> None:
        for followed in links.make_private(self.root, path, with_content):
            self._note_in_project("read", followed)

    def _is_private(self, path: str) -> bool:
        return path.startswith(self.root + "/")

    def _is_shared(self, path: str) -> bool:
        """Whether other runs, or the user, may use the same path. Hidden folders hold libraries' own caches."""
        tree = next((real for real in self.places if path.startswith(real + "/")), "")
        is_ignored = "/." in path[len(tree) :]
        return (
            bool(path) and not is_ignored and not path.startswith((self.scratch, "/dev/", "/proc/", "/sys/"))
        )

    def _note_in_project(self, kind: str, path: str) -> None:
        original = self._original(path) or (path if (path + "/").startswith(self.named) else "")
        if original:
            self._note(kind, original)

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
    "shutil.rmtree": "on_remove_tree",
    "sqlite3.connect": "on_database",
    "os.walk": "on_walk",
    "pathlib.Path.walk": "on_walk",
    "glob.glob/2": "on_glob",
    "pathlib.Path.glob": "on_path_glob",
    "pathlib.Path.rglob": "on_path_rglob",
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


def written_files() -> dict[str, str]:
    """What this process has written to its working folder: each file, by its path in the project."""
    return {path[len(each.root) :]: path for each in _current for path in each.written_files()}


def in_working_folder(path: str) -> str:
    return _current[0].root + path


def note(log: str, kind: str, paths: list[str]) -> None:
    """One write, so that the lines of several processes do not mix."""
    with open(log, "ab", buffering=0) as file:
        file.write("".join(json.dumps([kind, path]) + "\n" for path in paths).encode())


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
    """Nothing for a file descriptor, or for Python's own caches."""
    path = os.path.abspath(os.fsdecode(file)) if isinstance(file, (str, bytes, os.PathLike)) else ""
    return "" if "/__pycache__" in path else path
