"""The stored output and the status of runs, with the events fed by hand."""

import os
import time
from pathlib import Path

import pytest

from study.cli import main
from study.engine.isolation.output import KEPT_BYTES
from study.live import logs, observer
from study.store import running
from study.store.events import Died, Finished, Outcome, Printed, Scored
from study.store.status import Status
from tests.engine.conftest import server  # noqa: F401
from tests.engine.test_s3 import STORAGE
from tests.live.by_hand import one_run
from tests.support import inline, wait_for, write


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(logs, "POLL_SECONDS", 0)
    monkeypatch.setattr(observer, "START_SECONDS", 0)


@pytest.mark.parametrize("width", [10, 100_000, 300_000])
def test_a_run_that_prints_for_ever_keeps_few_small_pieces(project, width):
    with one_run() as (study, run, send):
        for step in range(50):
            epochs = [{"epoch": 100 * step + i + 1, "dev_accuracy": 0.5} for i in range(100)]
            send(Printed(run, f"{step:{width}}\n"), Scored(run, epochs))
            sizes = [file.stat().st_size for file in Path("results/study/running", run).iterdir()]
            assert len(sizes) <= running.MOST_PIECES and sum(sizes) < 2 << 20
        piece = study.running.read()[run]
    everything = "".join(f"{step:{width}}\n" for step in range(50))
    assert piece.output[-KEPT_BYTES:] == everything[-KEPT_BYTES:]
    assert piece.epochs[-1]["epoch"] == 5000 and len(piece.epochs) < 2600


@pytest.mark.parametrize("width", [1, 20_000])
def test_a_follower_gets_every_line_once(project, width):
    lines = [f"{'é' * width} {number}\n" for number in range(40)]
    with one_run() as (study, run, send):
        output, seen = logs.output(study, logs.find(study, logs.Wanted(run)), follows=True), []
        for line in lines[:-1]:
            send(Printed(run, line))
            seen.append(next(output))
        send(Printed(run, lines[-1]), Finished(run, Outcome("failed", "ValueError: no")))
        assert "".join([*seen, *output]) == "".join(lines) + "ValueError: no\nfailed after 0.000 s\n"


def test_status_and_logs_work_on_s3(server, capfd):  # noqa: F811
    inline(f"storage={STORAGE}", "seeds=1")
    with one_run(f"storage={STORAGE}") as (study, run, send):
        for step in range(running.MOST_PIECES + 1):
            send(Printed(run, f"{step} "))
        main(["status", f"{STORAGE}/study/"])
        main(["logs", f"{STORAGE}/study", run])
        assert len(study.folder.files(f"running/{run}")) == 2
    output = capfd.readouterr().out
    assert "left, right" in output and "1 waits for a free worker" in output and "1 of 2 seeds" in output
    assert output.endswith("".join(f"{step} " for step in range(running.MOST_PIECES + 1)))


def test_status_says_what_waits_and_why(project):
    with one_run("search={trials: 3, space: {params.lr: [0.1, 0.2, 0.3]}}") as (study, run, send):
        send(Died(run, "Its process ended with exit code 3"))
        status = wait_for(lambda: (status := study.status()) and not status.training and status)
        assert "exit code 3; it is tried again" in study.running.read()[run].output
    assert status.waiting == {
        "another attempt, as the last one died": 1,
        "a free worker, or the results of a search's trials": status.total - 1,
    }


def test_an_interrupt_is_told_from_a_live_study_and_keeps_the_output(project, capfd):
    with pytest.raises(KeyboardInterrupt), one_run() as (_, run, send):
        send(Printed(run, "last words"))
        raise KeyboardInterrupt
    assert main(["status", "results/study"]) == main(["logs", "results/study", run, "-f"]) == 0
    output = capfd.readouterr().out
    assert "study: interrupted" in output and "Were training" in output and output.endswith("last words")


def test_a_driver_on_another_machine_is_judged_by_its_silence():
    def state(age, stage="training"):
        return Status(name="s", stage=stage, host="far", process=os.getpid(), written=time.time() - age).state

    assert [state(20), state(100), state(100, "finished")] == ["training", "silent", "finished"]


def test_failures_and_slips_are_named(project, capfd):
    write("job.py", "def fit(params, seed):\n    print('loading')\n    raise KeyError('the cause')")
    inline("across={a: {}, b: {params.lr: 0.2}}", "seeds=5")
    assert main(["status", "results/study"]) == 0
    assert "the first runs all failed alike: KeyError: 'the cause'" in capfd.readouterr().out
    assert main(["logs", "results/study", "full", "--group", "b"]) == 0
    assert capfd.readouterr().out.startswith("loading\nTraceback")
    for words, advice in {
        "status results": "give a study's folder",
        "logs results/study ful": "did you mean full?",
        "logs results/study full": "add --group and one of a, b",
        "logs results/study full --group c": "has no group c",
        "logs results/study full 7 --group a": "a / full has no seed 7",
        "watch results/study --port 99999": "cannot listen on 99999",
    }.items():
        assert main(words.split()) == 2
        assert advice in capfd.readouterr().err
