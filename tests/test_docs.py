import re
import shutil

import jsonschema
import pytest
from ruamel.yaml import YAML

import study
from study.cli.schema import json_schema, reference
from tests.support import ROOT, command

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_example_tunes_and_ablates_a_model_of_its_own(project):
    shutil.copytree(ROOT / "docs/examples", "examples")
    done = command("examples/spirals.yaml", "search.trials=15", "seeds=6")
    assert done.returncode == 0, done.output
    tables = study.load("results/spirals")
    gains = tables.gains.set_index("variant")
    assert gains["mean"]["full"] > 0.9
    assert gains["verdict"]["linear"] == "worse"
    assert len(tables.trials) == 60


def anchors(page):
    return {
        re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        for title in re.findall(r"^#+ (.*)", page.read_text(), re.M)
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text() == reference(), (
        "run: study schema --markdown > docs/settings.md"
    )


def test_the_schema_takes_every_shipped_spec_and_refuses_slips():
    validator = jsonschema.Draft202012Validator(json_schema())
    for spec in [*ROOT.glob("ablations/**/*.yaml"), *ROOT.glob("docs/examples/*.yaml")]:
        validator.validate(YAML(typ="safe").load(spec))
    for slip in [
        {"sedes": 3},
        {"train": {"optimizer": "adan"}},
        {"model": {"hops": 0}},
        {"search": {"trails": 1}},
    ]:
        assert not validator.is_valid(slip)
