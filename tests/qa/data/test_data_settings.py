import subprocess
import sys

import pytest

from study.errors import SettingError
from study.protocol import Location
from study.qa.data import NAMES, DataSettings, accepted_keys, data_settings, resolve_data, task_of
from study.qa.data.catalog import READERS
from study.qa.data.settings import Columns, Limits

VALID = [
    *({"name": name} for name in NAMES if name != "files"),
    {"name": "demo", "task": "span", "limit": 5, "limit.train": 9},
    {"name": "triviaqa", "layout": "mrqa"},
    {"name": "stackexchange", "path": "Posts.xml"},
    {"path": "a.json", "keep": "all"},
    {"train": "s3://bucket/a.csv", "columns.question": "ask", "limit.dev": 3},
]


@pytest.mark.parametrize("values", VALID, ids=str)
def test_resolving_twice_changes_nothing(values):
    resolved = resolve_data(values)
    assert resolve_data(resolved) == resolved
    assert set(resolved) <= accepted_keys(resolved["name"])
    assert task_of(data_settings(resolved)) == task_of(data_settings(values))


@pytest.mark.parametrize(
    ("values", "resolved"),
    [
        ({"name": "wikiqa", "task": "selection", "limit": None}, {"name": "wikiqa", "keep": "answered"}),
        ({"name": "triviaqa", "layout": "mrqa"}, {"name": "triviaqa", "layout": "mrqa"}),
        ({"path": "a.JSON.gz", "keep": "all"}, {"name": "files", "task": "span", "path": "a.JSON.gz"}),
        (
            {"name": "squad", "limit": 5, "limit.train": 9},
            {"name": "squad", "limit.train": 9, "limit.dev": 5, "limit.test": 5},
        ),
    ],
)
def test_only_settings_with_an_effect_remain(values, resolved):
    assert resolve_data(values) == resolved


def test_a_location_stays_one():
    assert isinstance(resolve_data({"path": Location("/a.csv")})["path"], Location)


@pytest.mark.parametrize(
    ("values", "key", "hint"),
    [
        ({}, "name", "demo"),
        ({"name": "wikqa"}, "name", "did you mean wikiqa"),
        ({"name": "mine.csv"}, "name", "data.path"),
        ({"name": ["demo"]}, "name", "no data set"),
        ({"name": "demo", "limt": 3}, "limt", "did you mean limit"),
        ({"name": "demo", "limit": 0}, "limit", "1"),
        ({"name": "demo", "limit": True}, "limit", "integer"),
        ({"name": "demo", "limit.dev": 0.5}, "limit.dev", "integer"),
        ({"name": "demo", "task": "spans"}, "task", "'span'"),
        ({"name": "wikiqa", "task": "span"}, "task", "selection"),
        ({"name": "wikiqa", "train": "a.csv"}, "train", "files"),
        ({"name": "stackexchange", "site": "../x"}, "site", "pattern"),
        ({"name": "triviaqa", "layout": "mrqa", "verified": True}, "layout", "verified"),
        ({"path": "a.csv", "test": "b.csv"}, "path", "not both"),
        ({"test": "b.csv"}, "train", "data.train"),
        ({"path": "a.csv", "columns": "ask"}, "columns", "map"),
        ({"path": "a.csv", "columns.label": []}, "columns.label", "string"),
    ],
)
def test_bad_settings_name_the_key_and_the_fix(values, key, hint):
    with pytest.raises(SettingError, match=hint) as error:
        resolve_data(values)
    assert error.value.key == f"data.{key}"


def test_every_name_has_a_reader_and_every_field_a_description():
    assert set(READERS) == set(NAMES)
    assert all(
        f.description for block in (DataSettings, Columns, Limits) for f in block.model_fields.values()
    )


def test_import_is_light():
    code = "import sys, study.qa.data; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert {"torch", "pandas", "ray", "pyarrow", "smart_open"}.isdisjoint(modules.split())
