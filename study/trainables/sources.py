"""Find and fingerprint the files behind an entry, without importing any."""

import ast
import importlib.util
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

from study.errors import StudyError, suggest
from study.support.files import digest

PACKAGE = Path(__file__).parents[1]
BUILT_IN = "study.qa.trainable:qa"
Located = tuple[Path, Path]  # a file, and the folder on sys.path that holds it


@dataclass(frozen=True)
class Code:
    sources: Mapping[str, bytes]  # by absolute path
    roots: Sequence[Path]  # what goes on sys.path; the first holds the entry
    digests: Mapping[str, str]  # by path below a root; comments and layout do not count


def snapshot(entry: str, folder: Path | None = None) -> Code:
    """The file of `file.py:name` or `module:name`, and every local module that its imports reach."""
    module, _, name = entry.rpartition(":")
    if not module or not name.isidentifier():
        raise StudyError(f"{entry!r} does not name code; write my_file.py:name or package.module:name")
    code = module_code(module, folder or Path.cwd())
    main = _main_file(code)
    tree = parse(code.sources[str(main)], main)
    if module.endswith(".py") and any(isinstance(node, ast.ImportFrom) and node.level for node in tree.body):
        raise StudyError(
            f"{main.name} has relative imports; name it as {main.parent.name}.{main.stem}:{name}, "
            f"and run the study from {main.parent.parent}"
        )
    if not any(value in (name, "*") for node in ast.walk(tree) for _, value in ast.iter_fields(node)):
        fix = f"; {suggest(name, functions)}" if (functions := _functions(tree)) else ""
        raise StudyError(f"{module} has no {name}{fix}")
    return code


def own_code(entry: str, folder: Path) -> Code:
    """As `snapshot`, but nothing for a library's function, such as sklearn.metrics:f1_score: its version counts."""
    module = entry.rpartition(":")[0]
    if module and not module.endswith(".py"):
        local = imported_code([module], folder)
        if not local.sources and _installed_spec(module.partition(".")[0]):
            return local
    return snapshot(entry, folder)


def is_plain_function(entry: str, code: Code) -> bool:
    """Whether the entry is a `def`, which the driver then need not import."""
    main = _main_file(code)
    return entry.rpartition(":")[2] in _functions(parse(code.sources[str(main)], main))


def module_code(module: str, folder: Path) -> Code:
    """`module` is a file's absolute path, or a name to import from `folder` or an installed package."""
    if module.endswith(".py"):
        start = [(Path(module), Path(module).parent)]
    else:
        start = _locate(f"{module}.__main__", [folder], also_installed=module.partition(".")[0])
    if not start:
        raise StudyError(f"cannot find {module} in the working folder or an installed package")
    if not start[-1][0].is_file():
        raise StudyError(f"cannot find {module}")
    if start[-1][0].name == "__main__.py" and not module.endswith(".py"):
        start.insert(0, start.pop())  # `python -m` runs it, but an entry's name lies in __init__.py
    return _follow(start, folder, package=module.partition(".")[0])


def imported_code(modules: Iterable[str], folder: Path) -> Code:
    """The local files among these modules, with their own imports."""
    return _follow([found for module in modules for found in _locate(module, [folder])], folder)


def built_in_code() -> Code:
    from study.qa.fingerprint import computing_files

    trees = [_without_documentation(ast.parse(file.read_bytes())) for file in computing_files()]
    return Code({}, [], {"the built-in models and training": digest(list(map(ast.dump, trees)))})


@cache
def meaning(source: bytes) -> str:
    """A digest that comments and layout leave alone. A user's docstring counts: docopt reads defaults there."""
    try:
        return digest(ast.unparse(ast.parse(source)))
    except SyntaxError, ValueError, RecursionError:  # for another Python, or a very long generated formula
        return digest(source.hex())


@cache
def is_local(file: str) -> bool:
    ours = file.startswith((sysconfig.get_path("stdlib") + os.sep, str(PACKAGE) + os.sep))
    return file.endswith(".py") and Path(file).is_absolute() and not is_installed(Path(file)) and not ours


def is_installed(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


@cache
def parse(source: bytes, file: Path) -> ast.Module:
    try:
        return ast.parse(source)
    except SyntaxError as error:
        raise StudyError(f"{file}, line {error.lineno}: {error.msg}") from None


def imports_in(tree: ast.AST, package: Sequence[str] = ()) -> Iterator[str]:
    """`from a import b` gives `a.b`, whether b is a module or not."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = [*package[: len(package) - node.level + 1]] if node.level else []
            yield from (".".join(filter(None, [*base, node.module, alias.name])) for alias in node.names)


def _follow(pending: list[Located], folder: Path, package: str = "") -> Code:
    """Of installed code, only `package` is followed: the versions of other libraries stand for theirs."""
    home = pending[-1][1] if pending else folder
    searched = [root for root in (home, folder) if not is_installed(root)]
    roots, sources, digests = dict.fromkeys(searched), dict[str, bytes](), dict[str, str]()
    while pending:
        file, root = pending.pop()
        if str(file) in sources:
            continue
        sources[str(file)] = source = file.read_bytes()
        roots[root] = None
        for imported in imports_in(parse(source, file), file.relative_to(root).parent.parts):
            pending += _locate(imported, searched, package)
        path = file.relative_to(root).as_posix()  # a package with no __init__.py can have it below two roots
        digests[path] = digest([digests[path], meaning(source)]) if path in digests else meaning(source)
    return Code(sources, list(roots), digests)


def _locate(module: str, roots: Sequence[Path], also_installed: str = "") -> list[Located]:
    """The files that importing `module` runs, outermost first."""
    parts = module.split(".")
    if parts[0] in ("", "study", "__main__", *sys.builtin_module_names):
        return []
    spec = _find_spec(parts[0], [str(root) for root in roots])
    if spec is None or spec.origin is None:  # a bare folder yields to an installed package of its name
        spec = _find_spec(parts[0], [*map(str, roots), *sys.path]) or _installed_spec(parts[0])
    if spec is None:
        return []
    places = list(spec.submodule_search_locations or [spec.origin or ""])
    found = []
    for root in (Path(place).parent for place in places):
        for depth in range(1, len(parts) + 1):
            stem = root.joinpath(*parts[:depth])
            options = (stem / "__init__.py", stem.with_name(f"{stem.name}.py"))
            found += [(file, root) for file in options if file.is_file()][:1]
    return [
        (file, root)
        for file, root in found
        if parts[0] == also_installed or root in roots or is_local(str(file))
    ]


def _find_spec(name: str, places: Sequence[str]) -> ModuleSpec | None:
    """As Python would, but the zoo in a checkout's `models/` never hides a user's folder of that name."""
    if name == "models":
        places = [place for place in places if Path(place, name).resolve() != (PACKAGE / "zoo").resolve()]
    return PathFinder.find_spec(name, places)


def _installed_spec(name: str) -> ModuleSpec | None:
    """An editable install answers through a finder of its own."""
    module = sys.modules.get(name)
    return getattr(module, "__spec__", None) if module else importlib.util.find_spec(name)


def _main_file(code: Code) -> Path:
    return Path(next(iter(code.sources)))


def _functions(tree: ast.Module) -> list[str]:
    return [node.name for node in tree.body if isinstance(node, ast.FunctionDef)]


def _without_documentation(tree: ast.Module) -> ast.Module:
    for node in ast.walk(tree):
        if (
            isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
            and ast.get_docstring(node) is not None
        ):
            del node.body[0]
        elif isinstance(node, ast.Call):  # a setting's description is documentation too
            node.keywords = [keyword for keyword in node.keywords if keyword.arg != "description"]
    return tree
