"""The code behind an `Entry`: find its files, fingerprint them, and load it.

A study reads its code once. Workers import from that snapshot, so that editing a file while a study
runs can never put a new version's score under an old version's id.
"""

import ast
import importlib
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from study.errors import StudyError, suggest
from study.files import digest, files_under

PACKAGE = Path(__file__).parent
BUILT_IN = "study.qa.trainable:qa"


@dataclass(frozen=True)
class Code:
    sources: Mapping[str, bytes]  # by absolute path
    roots: Sequence[Path]  # what goes on sys.path; the first holds the entry
    digests: Mapping[str, str]  # by path below a root; comments and layout do not count
    is_function: bool  # a plain `def`, which the driver need not import


def snapshot(entry: str) -> Code:
    """The entry's file and every local module that its `import` statements reach."""
    if entry == BUILT_IN:
        files = [
            file for part in ("qa", "zoo") for file in files_under(PACKAGE / part) if file.suffix == ".py"
        ]
        sources = {str(file): file.read_bytes() for file in files}
        fingerprint = digest([_meaning(source) for source in sources.values()])
        return Code(sources, [], {"the built-in models and training": fingerprint}, is_function=False)

    module, _, name = entry.rpartition(":")
    if not module or not name.isidentifier():
        raise StudyError(f"{entry!r} does not name code; write my_file.py:name or package.module:name")
    start = (
        [(Path(module), Path(module).parent)]
        if module.endswith(".py")
        else _locate(module, [Path.cwd()], True)
    )
    if not start or not start[-1][0].is_file():
        raise StudyError(f"cannot find {module}")
    main, home = start[-1]
    roots, sources, digests = [home, Path.cwd()], {}, {}
    while start:
        file, root = start.pop()
        if str(file) in sources:
            continue
        sources[str(file)] = source = file.read_bytes()
        roots += [root] * (root not in roots)
        for imported in _imports(_parse(source, file), file.relative_to(root).parent.parts):
            start += _locate(imported, roots[:2])
        digests[file.relative_to(root).as_posix()] = _meaning(source)
    return Code(sources, roots, digests, _is_function(_parse(sources[str(main)], main), name, module))


def load(entry: str) -> Any:
    """The object that an entry names. A file loads by its path, as if it were run from its folder."""
    module, _, name = entry.rpartition(":")
    loaded = _load_file(Path(module)) if module.endswith(".py") else importlib.import_module(module)
    if not hasattr(loaded, name):
        raise StudyError(f"{module} has no {name}")
    return getattr(loaded, name)


def pin(sources: Mapping[str, bytes]) -> None:
    """From now on, import these files as they were when the snapshot was taken."""
    if any(_pinned.get(path, source) != source for path, source in sources.items()):
        _forget([Path(path).parent for path in sources])
    _pinned.update(sources)
    if _PinnedFinder not in sys.meta_path:
        sys.meta_path.insert(sys.meta_path.index(PathFinder), _PinnedFinder)


def unforeseen_imports() -> list[Path]:
    """The local modules in this process that no snapshot holds: those imported by a computed name or path."""
    files = (
        vars(module).get("__file__") for module in list(sys.modules.values()) if type(module) is ModuleType
    )
    return [Path(file) for file in files if file and file not in _pinned and _is_local(file)]


@cache
def _is_local(file: str) -> bool:
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    ours = file.startswith((sysconfig.get_path("stdlib") + os.sep, str(PACKAGE) + os.sep))
    return file.endswith(".py") and Path(file).is_absolute() and not installed and not ours


def _locate(module: str, roots: Sequence[Path], installed_too: bool = False) -> list[tuple[Path, Path]]:
    """The files that importing `module` runs, each with its root, outermost first. Nothing is imported."""
    parts = module.split(".")
    if parts[0] in ("", "study", "__main__", *sys.builtin_module_names):
        return []
    spec = PathFinder.find_spec(parts[0], [str(root) for root in roots])
    if spec is None or spec.origin is None:  # a bare folder yields to an installed package of its name
        spec = PathFinder.find_spec(parts[0], [*map(str, roots), *sys.path]) or _installed_spec(parts[0])
    if spec is None:
        return []
    places = list(spec.submodule_search_locations or [spec.origin or ""])
    found = []
    for root in (Path(place).parent for place in places):
        for depth in range(1, len(parts) + 1):
            stem = root.joinpath(*parts[:depth])
            options = (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
            found += [(file, root) for file in options if file.is_file()][:1]
    return [(file, root) for file, root in found if installed_too or root in roots or _is_local(str(file))]


def _installed_spec(name: str) -> ModuleSpec | None:
    """An editable install answers through a finder of its own."""
    module = sys.modules.get(name)
    return getattr(module, "__spec__", None) if module else importlib.util.find_spec(name)


def _imports(tree: ast.Module, package: Sequence[str]) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*package[: len(package) - node.level + 1]] if node.level else []
            yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)


def _parse(source: bytes, file: Path) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise StudyError(f"{file}, line {error.lineno}: {error.msg}") from None


@cache
def _meaning(source: bytes) -> str:
    return digest(ast.unparse(ast.parse(source)))


def _is_function(tree: ast.Module, name: str, module: str) -> bool:
    functions = [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]
    mentioned = any(value in (name, "*") for node in ast.walk(tree) for _, value in ast.iter_fields(node))
    if not mentioned:
        raise StudyError(f"{module} has no {name}" + (f"; {suggest(name, functions)}" if functions else ""))
    return name in functions


_pinned: dict[str, bytes] = {}
_loaded: dict[Path, ModuleType] = {}
_folders: list[Path] = []


class _PinnedLoader(SourceFileLoader):
    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(_pinned.get(self.path) or self.get_data(self.path), self.path)


class _PinnedFinder:
    @staticmethod
    def find_spec(name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target)
        if spec and spec.origin in _pinned:
            spec.loader = _PinnedLoader(name, spec.origin)
        return spec


def _load_file(file: Path) -> ModuleType:
    if _folders != [file.parent]:  # two folders may each have a utils.py
        _forget(_folders)
        _folders[:] = [file.parent]
        sys.path.insert(0, str(file.parent))
    if file not in _loaded:
        taken = (
            file.stem in sys.modules or file.stem in sys.stdlib_module_names or not file.stem.isidentifier()
        )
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


def _forget(folders: Sequence[Path]) -> None:
    _loaded.clear()
    for name, module in list(sys.modules.items()):
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        if file and name != "__main__" and _is_local(file) and any(map(Path(file).is_relative_to, folders)):
            del sys.modules[name]
