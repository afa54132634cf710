"""The page in a browser, and the exports in the programs that read them."""

import csv
import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from study.report import write_report
from study.report.blocks import Cell, Column, TableBlock
from study.report.exports import export
from study.report.wording import one_line
from tests.report.made_up import made_up

NAMES = ["_a&b $x^$ 5%", "<script>alert(1)</script>", "=1+1", "[é|中]*\\#{~}"]
TEXT = "=cmd <script>alert(2)</script> $\\bad$ 100% a_b & c"


def needs(program):
    return pytest.mark.skipif(not shutil.which(program), reason=f"needs {program}")


@pytest.fixture(scope="module")
def reports(tmp_path_factory):
    return tmp_path_factory.mktemp("reports")


@pytest.fixture(scope="module")
def awkward(reports):
    """A report with every section, and markup in every piece of text."""
    study = made_up(
        dict(zip(NAMES, [0, 0.05, -0.05, 0], strict=True)),
        groups=["../$g_1$ <b>"],
        questions=40,
        trials=8,
        lost={("=1+1", 0): "failed"},
        text=TEXT,
        name="a & <b> #1",
        description=TEXT,
        notes=[TEXT + "\n\\bad"],
        paper={NAMES[0]: {"map": 0.7659}, "@other": {"map": 0.7}},
        paper_source=TEXT,
        spec=f"name: </pre>{TEXT}",
        margin=0.03,
    )
    return write_report([study], reports)


@pytest.fixture(scope="module")
def thirty(reports):
    effects = {f"a_long_unbroken_name_of_a_variant_{'x' * 2 * i}_{i}": 0.002 * i for i in range(30)}
    return write_report(
        [made_up(effects, metrics=["map"], seeds=2, questions=10, epochs=1, name="thirty")], reports
    )


def test_pages_open_offline_without_errors_or_sideways_scroll(browser, awkward, thirty, reports):
    for path in (awkward, thirty, reports / "index.html"):
        page, events = browser.new_page(viewport={"width": 400, "height": 800}), []
        for event in ("console", "pageerror", "dialog", "request"):
            page.on(event, lambda happened, events=events: events.append(getattr(happened, "url", happened)))
        page.goto(path.as_uri())
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        assert [event for event in events if not str(event).startswith("data:")] == [path.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") == 400
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

        page.set_viewport_size({"width": 688, "height": 1000})  # A4 less its margins
        page.emulate_media(media="print")
        assert page.evaluate("document.documentElement.scrollWidth") == 688


def test_the_page_shows_markup_as_text_and_links_every_export(browser, awkward, reports):
    page = browser.new_page()
    page.goto((reports / "index.html").as_uri())
    index = page.url
    page.get_by_role("link", name="a & <b> #1").click()
    page.wait_for_url(lambda url: url != index)  # a click returns before the page has loaded
    assert page.locator("h2").all_inner_texts() == [
        "Findings",
        "Gains",
        "Figures",
        "Search",
        "Questions",
        "Case study",
        "Failed and diverged runs",
        "Runs",
        "Reproduce",
    ]
    assert page.locator(".gains td:first-child").all_inner_texts()[:4] == NAMES
    assert TEXT in page.locator("dl.plain").inner_text()
    links = page.eval_on_selector_all(".links a", "links => links.map(link => link.getAttribute('href'))")
    assert sorted(awkward.parent / link for link in links) == sorted(awkward.parent.glob("*/*"))


def measured(file):
    return rf"\setbox0\hbox{{{file.read_text().rstrip()}}}\typeout{{{file.stem} is \the\wd0}}\noindent\box0"


@needs("pdflatex")
@needs("pdftotext")
def test_latex_compiles_with_booktabs_alone_and_fits_the_text(awkward, thirty, tmp_path):
    tables = "\n\\newpage\n".join(
        map(measured, [*awkward.parent.glob("tables/*.tex"), *thirty.parent.glob("tables/*.tex")])
    )
    preamble = r"\documentclass{article}\usepackage{booktabs}"
    (tmp_path / "paper.tex").write_text(f"{preamble}\\begin{{document}}\n{tables}\\end{{document}}")
    compiled = subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper.tex"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        input="",
    )
    assert compiled.returncode == 0, compiled.stdout[-1500:]
    widths = re.findall(r"(\S+) is ([\d.]+)pt", compiled.stdout)
    assert len(widths) > 12 and not [(name, width) for name, width in widths if float(width) > 345]
    assert "Overfull \\hbox" not in compiled.stdout
    text = subprocess.check_output(["pdftotext", tmp_path / "paper.pdf", "-"], text=True)
    assert all(words in text for words in (NAMES[1], NAMES[2], "a&b", "100%", "U+4E2D"))


@needs("pdftotext")
def test_figures_keep_names_as_text(awkward):
    for figure in awkward.parent.glob("figures/dev-map*.svg"):
        assert set(NAMES) <= {element.text for element in ElementTree.parse(figure).iter()}
    [figure] = awkward.parent.glob("figures/dev-map*.pdf")
    text = subprocess.check_output(["pdftotext", figure, "-"], text=True)
    assert all(name in text for name in [*NAMES[:3], "é"])


def test_csv_holds_unrounded_numbers_and_no_formula(awkward):
    gains = pd.read_csv(awkward.parent / "tables/gains.csv").set_index("variant")
    worse = gains.loc["'=1+1"]
    assert worse["delta"] < 0 and worse["delta"] != round(worse["delta"], 4) and worse["parameters"] == 48210
    assert "p" not in gains and worse["p_holm"] >= worse["p_uncorrected"]
    for path in awkward.parent.glob("tables/*.csv"):
        with path.open(encoding="utf-8") as file:
            assert not [cell for row in csv.reader(file) for cell in row if cell.startswith(("=", "@"))]


@given(st.text("ab1 \n\t\\`*_[]()<>&|$~#!=+-@\"',;é", max_size=12))
def test_any_text_survives_markdown_and_csv(text):
    files = export(TableBlock("t", "", [Column("name"), Column("n")], [("", [[Cell(text), Cell("1")]])]), [])
    html = MarkdownIt().enable(["table", "strikethrough"]).render(files["md"].decode())
    cell = ElementTree.fromstring(html).find("tbody/tr/td")
    assert len(cell) == 0 and (cell.text or "") == one_line(text).strip()
    assert files["md"].isascii()
    saved = list(csv.reader(io.StringIO(files["csv"].decode())))[1][0]
    assert saved in (text, f"'{text}")
    assert not saved.lstrip().startswith(("=", "@", "+", "-")) or saved[1:].isdigit()
