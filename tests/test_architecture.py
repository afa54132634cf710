import ast

import pytest

from tests.support import ROOT

HEAVY = ["ray", "optuna", "torch"]
BASE = ["errors", "protocol", "support"]
# For each part: the other parts that it may import, and the libraries that it may not.
PARTS = {
    "errors": ([], HEAVY),
    "protocol": ([], HEAVY),
    "support": (["errors"], HEAVY),
    "spec": (BASE, HEAVY),
    "stats": (BASE, HEAVY),
    "store": (BASE, HEAVY),
    "trainables": ([*BASE, "spec", "store", "qa.fingerprint"], HEAVY),
    "planner": (
        [*BASE, "spec", "store", "trainables", "stats", "analysis.judge", "analysis.scores"],
        ["ray", "torch"],
    ),
    "engine": ([*BASE, "spec", "store", "trainables"], ["optuna"]),
    "analysis": ([*BASE, "spec", "store", "stats"], HEAVY),
    "report": ([*BASE, "store", "stats", "analysis.rejudge"], HEAVY),
    "qa": ([*BASE, "spec.dotted", "trainables.loading", "trainables.sources", "zoo"], ["ray", "optuna"]),
    "zoo": ([], ["ray", "optuna", "study"]),
    "session": ([*BASE, "spec", "store", "trainables", "planner", "engine", "analysis", "report"], HEAVY),
    "live": ([*BASE, "store", "analysis", "report"], HEAVY),
    "submit": (
        [*BASE, "spec", "store", "trainables", "engine.launched", "session.naming", "report"],
        HEAVY,
    ),
    "cli": (
        [
            *BASE,
            "submit",
            "spec",
            "store",
            "analysis",
            "report",
            "live",
            "session",
            "qa",
            "zoo",
            "load",
            "artifacts",
        ],
        HEAVY,
    ),
    "__init__": ([*BASE, "store", "trainables", "analysis", "session", "cli"], HEAVY),
    **{command: (["cli"], HEAVY) for command in ("__main__", "run", "clean", "init", "schema", "predict")},
}
MODULES = [*(ROOT / "study").rglob("*.py"), *(ROOT / "study/zoo").rglob("*.py")]


def imported(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def part_of(file):
    return file.relative_to(ROOT / "study").parts[0].removesuffix(".py")


def lies_in(name, packages):
    return any(f"{name}.".startswith(f"{package}.") for package in packages)


def test_every_module_belongs_to_a_part():
    assert set(map(part_of, MODULES)) == set(PARTS)


@pytest.mark.parametrize("part", PARTS)
def test_each_part_keeps_to_its_imports(part):
    parts, libraries = PARTS[part]
    allowed = [f"study.{other}" for other in (part, *parts)]
    files = [file for file in MODULES if part_of(file) == part and file != ROOT / "study/report/__main__.py"]
    found = [(file.name, name) for file in files for name in imported(file)]
    assert not [
        pair
        for pair in found
        if lies_in(pair[1], libraries) or (lies_in(pair[1], ["study"]) and not lies_in(pair[1], allowed))
    ]


def test_the_dispatcher_and_a_run_s_isolation_need_no_ray():
    on_ray = {
        file.name
        for file in (ROOT / "study/engine").rglob("*.py")
        if any(lies_in(name, ["ray"]) for name in imported(file))
    }
    assert not on_ray & {
        "dispatcher.py",
        "committer.py",
        "retries.py",
        *(file.name for file in (ROOT / "study/engine/isolation").rglob("*.py")),
    }


def test_the_architecture_page_shows_every_package():
    page = (ROOT / "docs/architecture.md").read_text()
    packages = {file.parent.relative_to(ROOT) for file in (ROOT / "study").glob("*/__init__.py")}
    assert not [package for package in packages if f"`{package}/`" not in page]
