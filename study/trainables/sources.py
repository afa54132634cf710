"""Find and fingerprint the files behind an entry, without importing any."""

import ast
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from study.errors import StudyError, suggest
from study.support.files import digest, files_under

PACKAGE = Path(__file__).parents[1]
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
        raise StudyError(
            f"cannot find {module}" + " in the working folder or an installed package" * (not start)
        )
    main, home = start[-1]
    roots, sources, digests = [home, Path.cwd()], {}, dict[str, str]()
    while start:
        file, root = start.pop()
        if str(file) in sources:
            continue
        sources[str(file)] = source = file.read_bytes()
        roots += [root] * (root not in roots)
        for imported in _imports(_parse(source, file), file.relative_to(root).parent.parts):
            start += _locate(imported, roots[:2])
        path = file.relative_to(root).as_posix()  # a package with no __init__.py can have it below two roots
        digests[path] = digest([digests[path], _meaning(source)]) if path in digests else _meaning(source)
    tree = _parse(sources[str(main)], main)
    if module.endswith(".py") and any(isinstance(node, ast.ImportFrom) and node.level for node in tree.body):
        raise StudyError(
            f"{main.name} has relative imports; name it as {home.name}.{main.stem}:{name}, "
            f"and run the study from {home.parent}"
        )
    return Code(sources, roots, digests, _is_function(tree, name, module))


@cache
def is_local(file: str) -> bool:
    installed = {"site-packages", "dist-packages"} & set(Path(file).parts)
    ours = file.startswith((sysconfig.get_path("stdlib") + os.sep, str(PACKAGE) + os.sep))
    return file.endswith(".py") and Path(file).is_absolute() and not installed and not ours


def find_spec(name: str, places: Sequence[str]) -> ModuleSpec | None:
    """As Python would, but the zoo in a checkout's `models/` never hides a user's folder of that name."""
    if name == "models":
        places = [place for place in places if Path(place, name).resolve() != (PACKAGE / "zoo").resolve()]
    return PathFinder.find_spec(name, places)


def _locate(module: str, roots: Sequence[Path], installed_too: bool = False) -> list[tuple[Path, Path]]:
    """The files that importing `module` runs, each with its root, outermost first. Nothing is imported."""
    parts = module.split(".")
    if parts[0] in ("", "study", "__main__", *sys.builtin_module_names):
        return []
    spec = find_spec(parts[0], [str(root) for root in roots])
    if spec is None or spec.origin is None:  # a bare folder yields to an installed package of its name
        spec = find_spec(parts[0], [*map(str, roots), *sys.path]) or _installed_spec(parts[0])
    if spec is None:
        return []
    places = list(spec.submodule_search_locations or [spec.origin or ""])
    found = []
    for root in (Path(place).parent for place in places):
        for depth in range(1, len(parts) + 1):
            stem = root.joinpath(*parts[:depth])
            options = (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
            found += [(file, root) for file in options if file.is_file()][:1]
    return [(file, root) for file, root in found if installed_too or root in roots or is_local(str(file))]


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
