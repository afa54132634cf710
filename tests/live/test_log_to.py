"""The real trackers, offline. What they stored is read back with their own readers."""

import json
import struct
from pathlib import Path
from types import SimpleNamespace

import pytest

import study
from study.engine import trackers
from tests.support import command, inline, write

JOB = """
def fit(params, seed):
    for epoch in (1, 2, 3):
        yield {"dev": {"recall@5": epoch / 4}, "test": {"recall@5": 0.125}}
        if params["breaks"]:
            raise ValueError
"""
SPEC = """
trainable: job.py:fit
params: {breaks: false, api_key: hunter2-hunter2}
metric: {name: recall@5, mode: max}
variants: {whole: {}, ../broken: {params.breaks: true}}
seeds: 1
log_to: [tensorboard, mlflow, wandb]
"""
CURVE = [(1, 0.25), (2, 0.5), (3, 0.75)]


@pytest.fixture(autouse=True)
def offline(project, tmp_path, monkeypatch):
    variables = {
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/mlflow.db",
        "WANDB_MODE": "offline",
        "WANDB_ERROR_REPORTING": "false",
        **{f"WANDB_{kind}_DIR": str(tmp_path / kind) for kind in ("CACHE", "CONFIG", "DATA")},
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


def tensorboard_events(file):
    from tensorboardX.proto.event_pb2 import Event

    content = file.read_bytes()
    while content:  # a length and its checksum, then the event and its checksum
        [size] = struct.unpack_from("<Q", content)
        yield Event.FromString(content[12 : 12 + size])
        content = content[16 + size :]


def wandb_records(file):
    from wandb.proto.wandb_internal_pb2 import Record

    content = file.read_bytes()[7:]
    while content:  # a checksum, a length and a kind, then the record; so short a log has one block
        [size] = struct.unpack_from("<H", content, 4)
        yield Record.FromString(content[7 : 7 + size])
        content = content[7 + size :]


def test_each_tracker_gets_each_run(tmp_path):
    import mlflow

    write("job.py", JOB)
    write("study.yaml", SPEC)
    done = command("study.yaml")
    assert "1 done, 0 cached, 1 failed" in done.output and "without" not in done.output, done.output

    [events] = Path("results/study/tensorboard").glob("whole-seed-0-*/events.*")
    values = [(event.step, value) for event in tensorboard_events(events) for value in event.summary.value]
    assert [
        (step, each.simple_value) for step, each in values if each.tag == "ray/tune/dev_recall_5"
    ] == CURVE

    client = mlflow.MlflowClient()
    runs = client.search_runs([client.get_experiment_by_name("study").experiment_id])
    broken, whole = sorted(runs, key=lambda run: run.info.run_name)
    assert [(run.info.run_name, run.info.status) for run in (broken, whole)] == [
        ("../broken, seed 0", "FAILED"),
        ("whole, seed 0", "FINISHED"),
    ]
    history = client.get_metric_history(whole.info.run_id, "dev_recall_5")
    assert [(each.step, each.value) for each in history] == CURVE
    assert (whole.data.params["params.breaks"], whole.data.metrics["test_recall_5"]) == ("False", 0.125)

    logged = {}
    for file in Path("results/study/wandb").glob("offline-run-*/*.wandb"):
        records = list(wandb_records(file))
        [name] = {record.run.display_name for record in records} - {""}
        items = [(record.history.step.num, item) for record in records for item in record.history.item]
        logged[name] = [
            (step, json.loads(item.value_json))
            for step, item in items
            if "dev_recall_5" in (item.key, *item.nested_key)
        ]
    assert logged == {"whole, seed 0": CURVE, "../broken, seed 0": CURVE[:1]}

    stored = [tmp_path / "mlflow.db", *filter(Path.is_file, Path("results/study").rglob("*"))]
    assert not [file for file in stored if b"hunter2" in file.read_bytes()]


def test_a_tracker_that_breaks_is_left_behind(caplog):
    forwarder = trackers.callback("tensorboard", "study", write("a file, not a folder", ""))
    trial = SimpleNamespace(trial_id="1", config={"study": "study", "run": "full, seed 0"})
    for _ in range(2):
        forwarder.on_trial_start(trial=trial)
        forwarder.on_trial_result(iteration=1, trial=trial, result={"training_iteration": 1})
    assert caplog.text.count("The study goes on without tensorboard") == 1


def test_an_interrupt_closes_the_runs_that_are_open(tmp_path):
    import mlflow

    forwarder = trackers.callback("mlflow", "cut short", tmp_path)
    forwarder.on_trial_start(
        trial=SimpleNamespace(trial_id="1", config={"study": "cut short", "run": "full"})
    )
    forwarder.on_experiment_end()
    [run] = mlflow.search_runs(experiment_names=["cut short"], output_format="list")
    assert run.info.status == "FAILED"


def test_a_missing_library_is_named_before_anything_trains(monkeypatch):
    monkeypatch.setitem(trackers.LIBRARIES, "wandb", "not_installed")
    with pytest.raises(study.StudyError, match="log_to: wandb is not installed; pip install not_installed"):
        inline("log_to=wandb")
