"""What a run imports: all of it is named beforehand, and all that computes is in the fingerprint."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import study
from study.qa.fingerprint import computing_files
from study.qa.trainable import qa
from tests.qa.runs import SMALL, resolved

PACKAGE = Path(study.__file__).parent
# It goes through a run as a study does, and notes each file of ours in which a function is called meanwhile.
RUN = """
import importlib, json, pathlib, sys
from tests.qa.runs import SMALL, context_for, qa, resolved
settings = resolved(SMALL, json.loads(sys.argv[2]))
libraries = qa.libraries(settings)
on_driver = set(sys.modules)
context = context_for(settings, pathlib.Path(sys.argv[1]))
for name in libraries:
    importlib.import_module(name)
qa.warm_up(settings)
before, called = set(sys.modules), set()
sys.setprofile(lambda frame, *_: called.add(frame.f_code.co_filename))
list(qa.fit(settings, 0, context))
sys.setprofile(None)
print(json.dumps([[*on_driver], [*before], [*set(sys.modules) - before], [*called]]))
"""
CASES = {
    "reference": {"model": "bm25"},
    "selection": {"data.limit": 12},
    "span": {"data.limit": 6, "data.task": "span", "train.optimizer": "rmsprop"},
    "transformer": {"data.limit": 4, "model": "cnn", "encoder.frozen": True},
}


@pytest.fixture(scope="module", params=CASES)
def observed(request, tmp_path_factory, tiny):
    values = CASES[request.param] | ({"encoder": tiny()} if request.param == "transformer" else {})
    qa.prepare(resolved(SMALL, values))  # a driver's work, which may import more
    command = [sys.executable, "-c", RUN, tmp_path_factory.mktemp("run"), json.dumps(values)]
    return request.param, *json.loads(subprocess.check_output(command))


def test_the_libraries_leave_a_run_no_slow_import_and_a_reference_no_torch(observed):
    case, on_driver, before, late, _ = observed
    assert "torch" not in on_driver
    assert ("torch" in before) == (case != "reference")
    # Torch's profiler hook loads a few small modules of its own at the first optimizer step.
    assert len([name for name in late if name.partition(".")[0] not in sys.stdlib_module_names]) < 10, late
    assert not [name for name in late if name.startswith(("study", "transformers"))]


def test_all_that_a_run_calls_is_in_the_fingerprint(observed):
    parts = PACKAGE / "qa", PACKAGE / "zoo"
    called = {file for file in map(Path, observed[-1]) if any(map(file.is_relative_to, parts))}
    assert called & set(computing_files())
    # The first only dispatches. The second names the task, which the data's fingerprint holds.
    assert called - set(computing_files()) <= {PACKAGE / "qa/trainable.py", PACKAGE / "qa/data/settings.py"}


def test_the_fingerprint_has_all_that_prepares_inputs_and_nothing_that_only_describes():
    names = {file.relative_to(PACKAGE).as_posix() for file in computing_files()}
    assert all((PACKAGE / name).is_file() for name in names)
    assert {f"qa/encoders/{name}.py" for name in ("prepare", "static", "tokens", "windows", "pools")} <= names
    assert not names & {
        "qa/notes.py",
        "qa/predict/saved_model.py",
        "qa/data/sources.py",
        "qa/encoders/downloads.py",
    }
