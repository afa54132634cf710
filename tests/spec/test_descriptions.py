import pytest

from study import StudyError
from study.planner.plan import load_plan
from study.spec.reader import read
from tests.support import ROOT, inline, write

pytestmark = pytest.mark.usefixtures("project")


def test_a_description_reaches_the_manifest_and_the_written_spec_and_retrains_nothing():
    inline("across={one: {}}")
    session = inline("variants.narrow.description=8 units: no more", "across={one: {description: no}}")
    assert session.progress.done == 0
    manifest = session.tables.manifest
    assert manifest.descriptions == {"narrow": "8 units: no more"}
    assert manifest.group_descriptions == {"one": "no"}
    assert manifest.variants["narrow"] == {"params.width": 8}
    written = load_plan("results/study/spec.yaml")
    assert (written.descriptions, written.group_descriptions) == (manifest.descriptions, {"one": "no"})


def test_a_description_is_text():
    write("other.yaml", "extends: study.yaml\nvariants: {a: {description: {params.width: 1}}}")
    with pytest.raises(StudyError, match="variants: a: description must be text"):
        load_plan("other.yaml")


@pytest.mark.parametrize("path", sorted(ROOT.glob("ablations/*.yaml")), ids=lambda path: path.stem)
def test_shipped_specs_describe_every_variant_and_group(path):
    spec = read(path).spec
    assert all(values.get("description") for values in [*spec.variants.values(), *spec.across.values()])
