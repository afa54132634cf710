"""Reading and using the page of a real study: tuned, with a failed run, an equivalent variant, and unfinished."""

import io
from contextlib import chdir
from dataclasses import replace

import pytest
from PIL import Image

import study
from study.analysis.rejudge import against
from study.report import write_report
from study.report.gain_tables import main_tables
from study.report.view import View
from tests.support import inline, write

JOB = """
import random

def fit(params, seed):
    print(f"width {params['width']}, seed {seed} </script><img src=x onerror=alert(1)> in /home/someone/private/data")
    if params["width"] == 8 and seed == 2:
        raise ValueError("bad batch")
    noise = random.Random(repr((seed, params))).random() / 200
    for epoch in (1, 2, 3):
        score = min(params["width"], 64) / 100 - abs(params["lr"] - 0.1) - (epoch - 2) ** 2 / 50 + noise
        yield {"train": {"loss": 1 / epoch}, "dev": {"accuracy": score}, "test": {"accuracy": score}}
"""
SPEC = """
description: Does width matter?
trainable: job.py:fit
params: {width: 64, lr: 0.2}
metric: accuracy
margin: 0.02
variants:
  full: {description: the whole model}
  narrow: {params.width: 8, description: an eighth of the width}
  wide: {params.width: 128}
search: {space: {params.lr: [0.1, 0.2]}, shared: true}
seeds: 4
"""
PHONE = {"width": 390, "height": 664}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("study")):
        write("job.py", JOB)
        write("study.yaml", SPEC)
        inline()
    return folder


@pytest.fixture(scope="module")
def tables(folder):
    tables = study.load(folder / "results/study")
    unfinished = {"finished": False, "planned": 15, "notes": ["Some questions are cut."]}
    return replace(tables, manifest=tables.manifest.model_copy(update=unfinished))


@pytest.fixture(scope="module")
def report(tables, folder):
    return write_report([tables], folder / "reports")


@pytest.fixture
def visit(browser, report):
    pages, errors = [], []

    def visit(**options):
        pages.append(page := browser.new_page(**options))
        for event in ("console", "pageerror", "dialog"):
            page.on(event, lambda happened: errors.append(happened))
        page.goto(report.as_uri())
        return page

    yield visit
    assert not errors
    for page in pages:
        page.close()


def rows(table):
    return [
        row.locator("td").evaluate_all("cells => cells.map(cell => cell.textContent)")
        for row in table.locator("tbody tr").all()
    ]


def test_a_phone_without_scripts_shows_the_answer_first_and_hides_nothing(visit):
    page = visit(viewport=PHONE, java_script_enabled=False)
    first_screen = [page.locator(part).bounding_box() for part in (".answer", "aside")]
    assert all(box["y"] + box["height"] < PHONE["height"] for box in first_screen)
    assert "worse with “an eighth of the width”" in page.inner_text(".answer")
    assert "within the margin, with wide" in page.inner_text(".answer")
    assert "Partial" in page.inner_text("aside") and "1 run failed" in page.inner_text("aside")
    assert page.inner_text("#part-1-findings").rstrip().endswith("Some questions are cut.")
    assert "tuning beat the defaults" in page.inner_text("#part-1-findings")
    page.get_by_text("Compare with another baseline").click()
    page.locator(".baselines summary", has_text="narrow").click()
    assert page.get_by_text("gain over narrow").is_visible()
    page.get_by_role("link", name="All reports").click()
    page.get_by_role("heading", name="Reports").wait_for()


def test_a_table_sorts_by_number_and_back(visit):
    table = visit().locator(".gains table")
    orders = []
    for _ in range(3):
        table.get_by_role("button", name="Difference").click()
        orders.append([row[0][:4] for row in rows(table)])
    assert orders == [["narr", "wide", "full"], ["wide", "narr", "full"], ["full", "narr", "wide"]]


def test_another_baseline_shows_what_the_command_would(visit, tables):
    page = visit()
    page.get_by_label("Baseline").select_option("narrow")
    [(_, expected)] = next(main_tables(View([against(tables, "narrow")]))).bodies
    shown = rows(page.locator("#part-1-gains table:visible").first)
    assert [row[2:7] for row in shown] == [[cell.text for cell in row[2:7]] for row in expected]
    assert [row[6] for row in shown] == ["baseline", "better", "better"]
    page.get_by_label("Baseline").select_option("full")
    assert rows(page.locator("#part-1-gains table:visible").first)[1][6] == "worse"


def test_a_run_opens_with_its_curves_settings_and_log(visit):
    page = visit(viewport=PHONE)
    page.locator(".runs").get_by_role("button", name="narrow").nth(2).click()
    assert "ValueError: bad batch" in page.inner_text("dialog pre")
    page.keyboard.press("Escape")
    page.locator(".runs").get_by_role("button", name="wide").nth(1).click()
    assert page.inner_text("dialog pre").startswith(
        "width 128, seed 1 </script><img src=x onerror=alert(1)> in …/"
    )
    settings = dict(
        zip(*(page.locator(f"dialog {tag}").all_inner_texts() for tag in ("dt", "dd")), strict=True)
    )
    assert (settings["params.width"], settings["params.lr"]) == ("128", "0.1")
    assert page.locator("dialog .cards h3").all_inner_texts() == ["dev accuracy", "train loss"]
    assert page.locator("dialog polyline").first.get_attribute("points").endswith("0,100 50,0 100,100")
    assert page.evaluate("document.querySelector('dialog').scrollWidth") <= PHONE["width"]


def test_logs_stay_out_of_a_report_without_text(tables, report, tmp_path):
    assert "width 128, seed 1" in report.read_text()
    page = write_report([tables], tmp_path, show_text=False).read_text()
    assert "width 128, seed 1" not in page and "Logs are withheld" in page


@pytest.mark.parametrize(("scheme", "low", "high"), [("dark", 0, 60), ("light", 200, 255)])
def test_the_page_and_its_figures_follow_the_readers_theme(visit, scheme, low, high):
    page = visit(color_scheme=scheme)
    for part in (page, page.locator("figure img").first):
        shades = Image.open(io.BytesIO(part.screenshot())).convert("L").histogram()
        assert sum(shades[low : high + 1]) > 0.85 * sum(shades)
