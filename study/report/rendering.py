"""Fills the HTML templates. A page may run its own script, by its hash, and nothing else."""

import hashlib
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from itertools import pairwise
from typing import Any

import jinja2

from study.report.blocks import Column, spans
from study.report.wording import count

GENERATOR = '<meta name="generator" content="ablation-study">'


def render(template: str, script: str = "", **values: Any) -> bytes:
    code = files("study.report").joinpath("templates", script).read_text("utf-8") if script else ""
    code_hash = b64encode(hashlib.sha256(code.encode()).digest()).decode()
    return _environment().get_template(template).render(script=code, script_hash=code_hash, **values).encode()


def _column_styles(columns: Sequence[Column]) -> list[str]:
    """Each column's CSS classes. A gap sets off the first one under a new heading."""
    gaps = [False, *(left.over != right.over for left, right in pairwise(columns))]
    kinds = ["" if column.kind == "number" else column.kind for column in columns]
    return [f"{kind} gap".strip() if gap else kind for kind, gap in zip(kinds, gaps, strict=True)]


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("study.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.globals.update(
        generator=GENERATOR,
        count=count,
        column_styles=_column_styles,
        spans=spans,
        kind=lambda block: type(block).__name__,
    )
    return environment
