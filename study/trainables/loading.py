"""Import an entry from its snapshot, and notice what else of the user's it runs."""

import importlib.util
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from tempfile import gettempdir
from types import CodeType, ModuleType
from typing import Any

from study.errors import StudyError
from study.support.files import content_digest, digest
from study.trainables.sources import find_spec, is_local

_pinned: dict[str, bytes] = {}
_unforeseen: dict[Path, str] = {}
_loaded: dict[Path, ModuleType] = {}
_folders: list[Path] = []


def load(entry: str) -> Any:
    """The object that an entry names. A file loads by its path, as if it were run from its folder."""
    module, _, name = entry.rpartition(":")
    arguments, sys.argv = sys.argv, sys.argv[:1]  # a parse_args() at import must not see ours
    try:
        loaded = _load_file(Path(module)) if module.endswith(".py") else importlib.import_module(module)
    finally:
        sys.argv = arguments
    if not hasattr(loaded, name):
        raise StudyError(f"{module} has no {name}")
    return getattr(loaded, name)


def pin(sources: Mapping[str, bytes]) -> None:
    """From now on, import these files as they were when the snapshot was taken."""
    if any(_pinned.get(path, source) != source for path, source in sources.items()):
        forget([Path(path).parent for path in sources])
    _pinned.update(sources)
    if _PinnedFinder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _PinnedFinder)


def pinned(file: str) -> bytes | None:
    return _pinned.get(file)


@cache
def watch_execution() -> None:
    sys.addaudithook(_note_execution)


def unforeseen_files(home: Path) -> dict[Path, str]:
    """Local files that have run since `watch_execution` but are in no snapshot, with their digests at that time.

    Libraries run files that they have just generated in the temporary folder; those are left out.
    """
    temporary = Path(gettempdir()).resolve()
    top = len(temporary.parts) + 1
    return {
        file: then
        for file, then in list(_unforeseen.items())
        if not file.is_relative_to(temporary) or file.parts[:top] == home.parts[:top]
    }


def _note_execution(event: str, arguments: tuple[Any, ...]) -> None:
    """Unlike sys.modules, this also sees importlib's loaders and runpy."""
    if event == "exec" and (name := getattr(arguments[0], "co_filename", "")).endswith(".py"):
        file = Path(name).absolute()
        if name not in _pinned and is_local(str(file)):
            with suppress(OSError):
                _unforeseen[file.resolve()] = content_digest(file)


class _PinnedLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(_pinned.get(self.path) or self.get_data(self.path), self.path)


class _PinnedFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        spec = find_spec(name, sys.path if path is None else path)
        if spec and spec.origin in _pinned:
            spec.loader = _PinnedLoader(name, spec.origin)
        return spec


def _load_file(file: Path) -> ModuleType:
    if _folders != [file.parent]:  # two folders may each have a utils.py
        forget(_folders)
        _folders[:] = [file.parent]
        sys.path.insert(0, str(file.parent))
    if file not in _loaded:
        taken = file.stem in sys.modules or file.stem in sys.stdlib_module_names or "." in file.stem
        name = f"_{digest(str(file))}" if taken else file.stem
        spec = importlib.util.spec_from_file_location(name, file, loader=_PinnedLoader(name, str(file)))
        assert spec and spec.loader
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(module)
        except BaseException:
            del sys.modules[name]
            raise
        _loaded[file] = module
    return _loaded[file]


def forget(folders: Sequence[Path]) -> None:
    _loaded.clear()
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if file and name != "__main__" and is_local(file) and any(map(Path(file).is_relative_to, folders)):
            del sys.modules[name]
