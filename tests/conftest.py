import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
os.environ["OMP_NUM_THREADS"] = "1"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # runs must cope with __pycache__, as they do for users
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
DATA = os.environ.get("STUDY_DATA")
DATA = Path(DATA).resolve() if DATA else None
OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="session", autouse=True)
def own_cache_and_no_data(tmp_path_factory):
    os.environ.pop("STUDY_DATA", None)
    os.environ["STUDY_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def real_data(monkeypatch):
    """The folder of real data sets. Only tests that ask for it see STUDY_DATA."""
    if DATA is None:
        pytest.skip("needs the real data sets: set STUDY_DATA")
    monkeypatch.setenv("STUDY_DATA", str(DATA))
    return DATA


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's working folder, with a space in its name, a training function and a spec."""
    from tests.support import JOB, SPEC, like_a_new_process, write

    folder = tmp_path / "my work"
    write(folder / "job.py", JOB)
    write(folder / "study.yaml", SPEC)
    monkeypatch.chdir(folder)
    monkeypatch.setenv("TRACE", str(tmp_path / "trace"))
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    with like_a_new_process():
        yield folder


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    if not shutil.which("chromium"):
        pytest.skip("needs chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=OFFLINE)


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on each test's name, and an archive's bytes hold the time it was made."""
    return argname if isinstance(val, bytes) else None
