"""Which installed libraries a process has imported, and their versions."""

import json
import sys
from collections.abc import Iterable
from functools import cache
from importlib import metadata
from pathlib import Path

from study.support.files import build_once, cache_folder, digest

Import = tuple[str, str]  # a folder such as site-packages, and a top-level module in it


def installed(folders: Iterable[str] | None = None) -> dict[str, str]:
    """Versions by library, as an import from these folders (by default `sys.path`) would find them."""
    return {name: version for site in reversed(sites(folders)) for name, version, _ in _contents(site)}


def sites(folders: Iterable[str] | None = None) -> list[str]:
    return [folder for folder in (sys.path if folders is None else folders) if folder.endswith("-packages")]


def providers(imports: Iterable[Import]) -> dict[str, tuple[str, str]]:
    """The version and the folder of each library that provides one of these modules."""
    by_site: dict[str, set[str]] = {}
    for site, module in imports:
        by_site.setdefault(site, set()).add(module)
    return {
        name: (version, site)
        for site, wanted in by_site.items()
        for name, version, modules in _contents(site)
        if not wanted.isdisjoint(modules)
    }


def _contents(site: str) -> list[tuple[str, str, list[str]]]:
    return _read_contents(site, Path(site).stat().st_mtime_ns) if Path(site).is_dir() else []


@cache
def _read_contents(site: str, modified: int) -> list[tuple[str, str, list[str]]]:
    """Kept on disk until something is installed or removed: reading every library's file list is slow."""

    def write(draft: Path) -> None:
        found = [
            _describe(each) for each in metadata.distributions(path=[site]) if each.read_text("METADATA")
        ]
        (draft / "libraries.json").write_text(json.dumps(found))

    memo = build_once(cache_folder() / "libraries" / digest([site, modified]), write)
    return json.loads((memo / "libraries.json").read_text())


def _describe(library: metadata.Distribution) -> tuple[str, str, list[str]]:
    paths = (line.partition(",")[0] for line in (library.read_text("RECORD") or "").splitlines())
    modules = {path.partition("/")[0].partition(".")[0] for path in paths if path.endswith((".py", ".so"))}
    modules.update((library.read_text("top_level.txt") or "").split())
    details = library.metadata
    # 2.13.0+cpu on a head and 2.13.0+cu130 on its workers are one release.
    return details["Name"].lower(), details["Version"].partition("+")[0], sorted(modules)
