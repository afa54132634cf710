import gzip

import pytest

from study.qa.data import data_settings, load, resolve_data


@pytest.fixture
def corpus():
    return lambda **values: load(data_settings(resolve_data(values)))


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        content = content.encode() if isinstance(content, str) else content
        path.write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
        return str(path)

    return write


@pytest.fixture
def data_folder(tmp_path, monkeypatch):
    """STUDY_DATA is where `write` writes."""
    monkeypatch.setenv("STUDY_DATA", str(tmp_path))
    return tmp_path
