import ast

import pytest

from tests.support import ROOT

FORBIDDEN = {
    "study/spec": ["ray", "optuna", "torch", "study.engine", "study.report"],
    "study/engine": ["study.zoo", "study.qa", "study.report"],
    "study/store": ["ray", "optuna", "torch", "study.engine", "study.report"],
    "study/stats": ["ray", "optuna", "torch", "study.engine", "study.store", "study.report"],
    "study/report": ["ray", "optuna", "torch", "study.engine", "study.qa"],
    "study/live": ["ray", "optuna", "torch", "study.engine", "study.session"],
    "study/qa": ["ray", "optuna", "study.engine"],
    "models": ["ray", "optuna", "study"],
}


def imported(file):
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("place", FORBIDDEN)
def test_each_part_keeps_to_its_imports(place):
    found = [(file.name, name) for file in (ROOT / place).rglob("*.py") for name in imported(file)]
    assert found
    assert not [
        pair for pair in found for banned in FORBIDDEN[place] if f"{pair[1]}.".startswith(f"{banned}.")
    ]
