"""Import what an entry names."""

import importlib.util
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from study.errors import StudyError
from study.support.files import digest
from study.trainables.sources import is_installed, is_local

_loaded: dict[Path, ModuleType] = {}
_folders: list[Path] = []


def load(entry: str) -> Any:
    module, _, name = entry.rpartition(":")
    loaded = load_module(module)
    if not hasattr(loaded, name):
        raise StudyError(f"{module} has no {name}")
    return getattr(loaded, name)


def load_module(module: str) -> ModuleType:
    """By its name, or by its path, as if it were run from its folder."""
    arguments, sys.argv = sys.argv, sys.argv[:1]  # a parse_args() at import must not see ours
    try:
        return _load_file(Path(module)) if module.endswith(".py") else importlib.import_module(module)
    finally:
        sys.argv = arguments


def forget(folders: Sequence[Path]) -> None:
    """So that the next import of a module in these folders reads its file again."""
    _loaded.clear()
    prefixes = tuple(f"{folder}/" for folder in folders)
    for name, module in list(sys.modules.items()) if prefixes else []:
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if file and name != "__main__" and file.startswith(prefixes) and is_local(file):
            del sys.modules[name]


def yield_to_own_modules(folders: Sequence[str]) -> None:
    """A user's `datasets.py` hides the library of that name, as under plain Python, though that is loaded already."""
    entries = [entry for folder in map(Path, folders) if folder.is_dir() for entry in folder.iterdir()]
    loaded = [
        entry for entry in entries if entry.stem in sys.modules and entry.stem not in sys.stdlib_module_names
    ]
    hidden = {
        entry.stem
        for entry in loaded
        if (entry.suffix == ".py" or (entry / "__init__.py").is_file())
        and is_installed(Path(getattr(sys.modules[entry.stem], "__file__", None) or ""))
    } - {"study"}
    for name in [name for name in sys.modules if name.partition(".")[0] in hidden] if hidden else []:
        del sys.modules[name]


def _load_file(file: Path) -> ModuleType:
    if _folders != [file.parent]:  # two folders may each have a utils.py
        forget(_folders)
        _folders[:] = [file.parent]
    if str(file.parent) not in sys.path[:1]:
        sys.path.insert(0, str(file.parent))
    if file not in _loaded:
        taken = file.stem in sys.modules or file.stem in sys.stdlib_module_names or "." in file.stem
        name = f"_{digest(str(file))}" if taken else file.stem
        spec = importlib.util.spec_from_file_location(name, file)
        assert spec
        sys.modules[name] = module = importlib.util.module_from_spec(spec)
        try:
            # Python's own loader would trust a cached .pyc after an edit within the same second.
            exec(compile(file.read_bytes(), str(file), "exec"), vars(module))
        except BaseException:
            del sys.modules[name]
            raise
        _loaded[file] = module
    return _loaded[file]
