"""The files beside a page: their names, and the figures that an earlier build has already drawn."""

import hashlib
import re
from base64 import b64encode
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from pandas.util import hash_pandas_object

from study.report import canvas, exports
from study.report.blocks import Chart, TableBlock
from study.report.view import View
from study.store.tables import COLUMNS, Tables
from study.support.files import content_digest, digest

EXPORT = re.compile(r"(tables|figures)/[a-z0-9-]+\.(tex|md|csv|svg|pdf)")


class Assets:
    """`table` and `chart` add one block's files and return their path without a suffix."""

    def __init__(self, drawn: Mapping[str, bytes]) -> None:
        self.files: dict[str, bytes] = {}
        self._drawn = drawn

    def table(self, table: TableBlock, view: View) -> str:
        stem = self._stem("tables", table.slug, "csv")
        self._add(stem, exports.export(table, [*view.warnings(), *view.notes]))
        return stem

    def chart(self, chart: Chart) -> str:
        stem = self._stem("figures", chart.slug, "svg")
        drawn = {suffix: self._drawn.get(f"{stem}.{suffix}", b"") for suffix in ("svg", "pdf")}
        self._add(stem, drawn if all(drawn.values()) else canvas.render(chart))
        return stem

    def embedded(self, stem: str) -> str:
        return f"data:image/svg+xml;base64,{b64encode(self.files[f'{stem}.svg']).decode()}"

    def _stem(self, folder: str, slug: str, suffix: str) -> str:
        stem = base = f"{folder}/{re.sub('[^a-z0-9]+', '-', slug.lower())[:60].strip('-')}"
        number = 1
        while f"{stem}.{suffix}" in self.files:
            number += 1
            stem = f"{base}-{number}"
        return stem

    def _add(self, stem: str, contents: Mapping[str, bytes]) -> None:
        self.files |= {f"{stem}.{suffix}": content for suffix, content in contents.items()}


def sources(studies: Sequence[Tables], show_text: bool) -> str:
    """A hash of all that figures are drawn from, this package's code included."""
    code = [content_digest(path) for path in sorted(Path(__file__).parent.glob("*.py"))]
    unseen = {"written", "command", "spec", "hardware", "commit"}  # these change from run to run
    manifests = [study.manifest.model_dump_json(exclude=unseen) for study in studies]
    tables = [getattr(study, name) for study in studies for name in COLUMNS if name != "examples"]
    rows = [
        (list(table), _hash(hash_pandas_object(table, index=False).to_numpy().tobytes())) for table in tables
    ]
    return digest([code, version("matplotlib"), version("seaborn"), manifests, rows, show_text])


def seal(source: str, files: Mapping[str, bytes]) -> str:
    """A hash of the figures and their sources. If it differs at the next build, the figures are drawn anew."""
    return digest(
        [source, {name: _hash(content) for name, content in files.items() if name.startswith("figures/")}]
    )


def _hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
