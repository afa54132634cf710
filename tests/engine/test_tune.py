"""Ray Tune's side, from Python: real trials, callbacks, several specs, and our private uses of Ray."""

import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import study
from study.engine import ray_private
from tests.support import JOB, ROOT, SPEC, command, inline, trace, write

pytestmark = pytest.mark.usefixtures("project")

WITH_CALLBACKS = """
import ray  # before the study has set any variable
from ray.tune.logger import JsonLoggerCallback
import json, pathlib, time, study

class Keeper(JsonLoggerCallback):
    def log_trial_end(self, trial, failed=False):
        super().log_trial_end(trial, failed)
        with open("seen.jsonl", "a") as seen:
            seen.write(json.dumps([json.loads(line) for line in open(f"{trial.local_path}/result.json")]) + "\\n")

    def on_step_end(self, **_):
        assert ray.util.get_node_ip_address() == "127.0.0.1"

SCALE = 10

def fit(params, seed):
    for epoch in range(1, 4):
        time.sleep(1.2 if (epoch, seed) == (2, 0) else 0)
        yield {"dev": {"accuracy": params["width"] * epoch / SCALE}, "test": {"accuracy": [seed, 1]}}

spec = {"trainable": fit, "params": {"width": 2, "api_key": "abcdefgh"}, "metric": "accuracy", "seeds": 2}
print(study.run_study(spec, callbacks=[Keeper()]).runs["dev_accuracy"].tolist())
"""


def test_a_function_in_main_trains_and_tune_s_own_callback_sees_its_settings_and_scores():
    write("script.py", WITH_CALLBACKS)
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.stdout.endswith("[0.6, 0.6]\n"), done.stderr
    trials = [json.loads(line) for line in Path("seen.jsonl").read_text().splitlines()]
    assert sorted(results[0]["config"]["seed"] for results in trials) == [0, 1]
    for *epochs, last in trials:
        assert [(each["training_iteration"], each["dev_accuracy"]) for each in epochs] == [
            (1, 0.2),
            (2, 0.4),
            (3, 0.6),
        ]
        assert (last["test_accuracy"], last["best_epoch"]) == ((last["config"]["seed"] + 1) / 2, 3)
        assert (last["config"]["params.width"], last["config"]["params.api_key"]) == (2, "<hidden>")
        assert "job" not in last["config"]


def test_several_specs_share_one_start_their_runs_and_a_report():
    write("rates.yaml", SPEC.replace("narrow: {params.width: 8}", "slow: {params.lr: 0.01}"))
    done = command("study.yaml", "rates.yaml", "params.sleep=0.05")
    assert done.returncode == 0, done.output
    assert len(trace()) == len(set(trace())) == 6
    assert [len(study.load(f"results/{name}").runs) for name in ("study", "rates")] == [4, 4]
    page = Path("reports/study+rates/index.html").read_text()
    assert "narrow" in page
    assert "slow" in page


def test_a_bad_spec_among_several_stops_all_before_any_trains():
    write("bad.yaml", SPEC + "sedes: 3")
    with pytest.raises(study.StudyError, match="sedes"):
        inline(spec=["study.yaml", "bad.yaml"])
    assert not trace()


def test_two_specs_that_ask_for_one_run_at_once_train_it_once():
    write("twin.yaml", SPEC)
    one, two = inline(spec=["study.yaml", "twin.yaml"], slots=8)
    assert len(trace()) == 4
    assert one.tables.runs["run_id"].tolist() == two.tables.runs["run_id"].tolist()


def test_debug_trains_on_the_terminal_as_the_study_would_and_stores_nothing():
    write("job.py", JOB.replace("    noise =", "    open('out.txt', 'w').close(); breakpoint()\n    noise ="))
    done = subprocess.run(
        [sys.executable, "-m", "study.run", "study.yaml", "--debug"],
        input="p params['width'] * 1000\nc\n",
        capture_output=True,
        text=True,
    )
    assert (done.returncode, "64000" in done.stdout, "epoch 4" in done.stdout) == (0, True, True), done.stderr
    assert not [*Path().glob("results"), *Path().glob("out.txt")]
    write("job.py", JOB.replace('params["width"]', "1 / 0"))
    done = command("study.yaml", "--debug")
    assert (done.returncode, "ZeroDivisionError" in done.output) == (1, True)


def test_private_uses_of_ray_stand_in_one_file_and_nothing_is_mocked():
    private = re.compile(
        r"\bray(\.\w+)*\._|from ray[\w.]* import .*\b_\w|__internal|RAY_[a-z]|unittest|get_live_trials"
    )
    found = {file.name for file in (ROOT / "study").rglob("*.py") if private.search(file.read_text())}
    assert found == {"ray_private.py"}


def test_tune_takes_a_memory_kill_for_one_actor_s_death_and_only_meanwhile():
    from ray.air.execution._internal.actor_manager import RayActorManager
    from ray.exceptions import OutOfMemoryError

    errors = []
    manager = SimpleNamespace(_failed_actor_ids=set(), _cleanup_actor=lambda tracked_actor: None)
    task = SimpleNamespace(
        _tracked_actor=SimpleNamespace(actor_id=1, _on_error=None),
        _on_error=lambda _, error: errors.append(error),
    )
    with ray_private.losses_end_one_trial():
        RayActorManager._actor_task_failed(manager, task, OutOfMemoryError("low on memory\nadvice"))
    assert "low on memory" in str(errors[0])
    with pytest.raises(RuntimeError, match="unexpected exception"):
        RayActorManager._actor_task_failed(manager, task, OutOfMemoryError("low on memory"))


def test_tune_does_without_the_details_of_an_actor_that_was_killed_at_its_start(monkeypatch):
    import ray
    from ray.tune.experiment import Trial

    def killed(reference):
        raise ray.exceptions.OutOfMemoryError("low on memory")

    monkeypatch.setattr(ray, "get", killed)
    trial = SimpleNamespace(_default_result_or_future=ray.ObjectRef(b"1" * 28))
    with pytest.raises(ray.exceptions.OutOfMemoryError):
        Trial._get_default_result_or_future(trial)
    with ray_private.losses_end_one_trial():
        assert Trial._get_default_result_or_future(trial) is None
