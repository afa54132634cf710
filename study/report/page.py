"""Assemble a report, write its files, and keep the list of all reports."""

import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path
from urllib.parse import quote

from pydantic import BaseModel, ValidationError

from study.errors import StudyError
from study.report import curves, findings, questions, run_details, score_charts
from study.report.answer import answer
from study.report.asked import asked_tables, further_findings, leading_findings
from study.report.assets import EXPORT, Assets, seal, sources
from study.report.at_baseline import at_baseline_table
from study.report.baselines import baseline_choice
from study.report.blocks import Block, Cell, Gallery, PageSection, TextBlock
from study.report.cost_charts import cost_charts
from study.report.effect_charts import effect_charts
from study.report.gain_tables import further_tables, main_tables
from study.report.join import families
from study.report.rendering import GENERATOR, render
from study.report.runs import run_blocks
from study.report.search import search_blocks
from study.report.search_findings import search_findings
from study.report.view import View, unique
from study.report.wording import count, listing
from study.store.filesystem import Folder
from study.store.tables import Tables
from study.support.files import digest

INDEX_ENTRY = "report.json"


class IndexEntry(BaseModel):
    """A report's line in the list of reports, and the files it wrote, which a rebuild may remove."""

    description: str
    headlines: list[str]
    runs: int
    partial: bool
    written: str
    files: list[str]
    seal: str = ""


def write_report(
    studies: Sequence[Tables], reports: Path, name: str | None = None, show_text: bool | None = None
) -> Path:
    """Write <reports>/<name>/index.html with its exports, and refresh <reports>/index.html.

    Studies that share a baseline are joined. Data set text appears only if `show_text`, or by default
    every study, allows it.
    """
    manifests = [study.manifest for study in studies]
    name = folder_name([manifest.name for manifest in manifests]) if name is None else name
    if not re.fullmatch(r"[^/\\\x00-\x1f]+", name) or name in (".", "..", "index.html"):
        raise StudyError(f"{name!r} cannot name a report's folder; give a plain name, without a slash")
    folder = Folder(str(reports / name))
    if _has_foreign_page(folder):
        raise StudyError(
            f"{reports / name / 'index.html'} is not a report; move it, or choose another name or folder"
        )

    show_text = all(manifest.show_text for manifest in manifests) if show_text is None else show_text
    views = [View(family, show_text) for family in families(studies)]
    previous, source = _read_entry(folder.read(INDEX_ENTRY)), sources(studies, show_text)
    old = {
        file: folder.read(file) or b""
        for file in (previous.files if previous else [])
        if EXPORT.fullmatch(file)
    }
    beside = Assets(drawn=old if previous and previous.seal == seal(source, old) else {})
    parts = [
        {"view": view, "answer": answer(view), "facts": _facts(view), "sections": _sections(view)}
        for view in views
    ]
    html = render("page.html", script="page.js", name=name, parts=parts, beside=beside)

    joins = f"Joins {listing([manifest.name for manifest in manifests])}."
    entry = IndexEntry(
        description=manifests[0].description if len(manifests) == 1 else joins,
        headlines=[findings.headline(view) for view in views],
        runs=sum(len(view.runs) for view in views),
        partial=not all(manifest.finished for manifest in manifests),
        written=max(manifest.written for manifest in manifests),
        files=sorted(beside.files),
        seal=seal(source, beside.files),
    )
    folder.remove([file for file in old if file not in beside.files])
    files = {
        INDEX_ENTRY: entry.model_dump_json(indent=1).encode(),
        **beside.files,
        "index.html": html,
    }
    for file, content in files.items():
        if content != old.get(file):
            folder.write(file, content)
    _write_index(reports)
    return reports / name / "index.html"


def folder_name(names: list[str]) -> str:
    joined = "+".join(unique(names))
    return (
        joined
        if len(joined) <= 100 or len(names) == 1
        else f"{names[0]}+{len(names) - 1}-more-{digest(names)[:6]}"
    )


def _sections(view: View) -> list[PageSection]:
    figures = [
        effect_charts(view),
        curves.sweep_charts(view),
        score_charts.gain_charts(view),
        *curves.learning_curves(view),
        cost_charts(view),
    ]
    contents: dict[str, Iterable[Block]] = {
        "Findings": _findings(view),
        "Answers": asked_tables(view),
        "Gains": chain(main_tables(view), baseline_choice(view), further_tables(view)),
        "Figures": figures,
        "Search": chain(at_baseline_table(view), search_blocks(view)),
        "Questions": questions.question_blocks(view),
        "Case study": questions.case_blocks(view),
        "Failed and diverged runs": run_details.failure_blocks(view),
        "Runs": run_blocks(view),
        "Reproduce": run_details.reproduction_blocks(view),
    }
    sections = [PageSection(title, list(filter(_filled, blocks))) for title, blocks in contents.items()]
    return [section for section in sections if section.blocks]


def _findings(view: View) -> Iterator[Block]:
    yield from leading_findings(view)
    yield from findings.findings(view)
    yield from further_findings(view)
    yield from search_findings(view)
    yield TextBlock("Notes on the data and the runs", [Cell(note) for note in view.notes])


def _filled(block: Block) -> bool:
    if isinstance(block, Gallery):
        return bool(block.charts)
    if isinstance(block, TextBlock):
        return bool(block.lines)
    return True


def _facts(view: View) -> list[str]:
    seeds = unique(len(manifest.seeds) for manifest in view.manifests)
    sizes = unique(view.questions["group"].value_counts())
    facts = [
        count(len(view.variants), "variant"),
        count(len(view.groups), "group") if len(view.groups) > 1 else "",
        f"{'up to ' if view.adds_seeds else ''}{count(seeds[0], 'seed')}"
        if len(seeds) == 1 and not view.is_imported
        else "",
        count(view.folds, "fold") if view.folds > 1 else "",
        count(sizes[0], f"{view.split} question") if len(sizes) == 1 else "",
        count(len(view.runs), "run"),
        count(len(view.trials), "search trial") if len(view.trials) else "",
        f"{count(len(view.notes), 'note')} on the data below the findings" if view.notes else "",
        max(manifest.written for manifest in view.manifests)[:10],
    ]
    return [fact for fact in facts if fact]


def _has_foreign_page(folder: Folder) -> bool:
    """Whether the folder has an index.html that is somebody's own work."""
    page = folder.read("index.html")
    return bool(page and GENERATOR.encode() not in page)


def _read_entry(content: bytes | None) -> IndexEntry | None:
    with suppress(ValidationError):
        return IndexEntry.model_validate_json(content or b"")
    return None


def _write_index(reports: Path) -> None:
    folder = Folder(str(reports))
    if _has_foreign_page(folder):
        logging.getLogger("study").warning(
            "%s is not a list of reports, so it is left as it is", reports / "index.html"
        )
        return
    found = {
        path.parent.name: _read_entry(path.read_bytes()) for path in sorted(reports.glob(f"*/{INDEX_ENTRY}"))
    }
    entries = [(name, quote(name, safe=""), entry) for name, entry in found.items() if entry]
    entries.sort(key=lambda entry: entry[2].written, reverse=True)
    folder.write("index.html", render("index.html", name="Reports", entries=entries))
