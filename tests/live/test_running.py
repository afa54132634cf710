"""A study on Ray, seen from outside while it runs, and after it is killed."""

import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from study.cli import main
from study.live.observer import Observer
from tests.support import inline, started, wait_for, write

SECRET = "hunter2-hunter2"
# The slow variant trains for as long as the file that HOLD names is there.
HELD = """
import os, time

def fit(params, seed):
    print(f"seed {seed} logs in with", params["api_key"])
    for epoch in (1, 2):
        print(f"epoch {epoch} <begins>")
        yield {"dev": {"accuracy": epoch / 4 + seed / 100}, "test": {"accuracy": 0.25 + seed / 100}}
    while params["slow"] and os.system('test -e "$HOLD"') == 0:
        time.sleep(0.1)
    print("all over")
"""
SPEC = f"""
trainable: job.py:fit
params: {{slow: false, api_key: {SECRET}}}
metric: accuracy
variants: {{quick: {{}}, slow: {{params.slow: true}}}}
seeds: 3
resources: {{parallel: 1}}
"""


@pytest.fixture
def hold(project, tmp_path, monkeypatch):
    write("job.py", HELD)
    write("study.yaml", SPEC)
    monkeypatch.setenv("HOLD", str(file := write(tmp_path / "hold", "")))
    return file


def said(capfd, *words):
    assert main(list(words)) == 0
    return capfd.readouterr().out


def held_run(study):
    wait_for(
        lambda: any("epoch 2" in each.output and each.arm == "slow" for each in study.running.read().values())
    )
    return wait_for(lambda: [run for run in study.status().training if run.epoch == 2])[0]


def test_status_and_logs_follow_a_study_and_outlast_a_kill(hold, capfd, request):
    inline("variants={quick: {}}", "seeds=1", "name=earlier")
    study = Observer("results/study")
    following = [sys.executable, "-m", "study", "logs", "results/study", "slow", "0", "-f"]
    follower = subprocess.Popen(following, stdout=subprocess.PIPE, text=True)
    request.addfinalizer(follower.kill)
    with started("study.yaml") as driver:
        early = wait_for(lambda: (status := study.status()) and status.stage == "queued" and status)
        assert early.counts == "0 done, 1 cached, 0 failed, of 6"
        run = held_run(study)
        assert (run.label, run.nodes, run.score) == ("slow, seed 0", [socket.gethostname()], 0.5)
        status = said(capfd, "status", "results/study")
        assert f"running (process {driver.pid}" in status and "accuracy 0.5" in status
        assert "wait for a free worker" in status and "0.25" in status.partition("mean ± sd")[2]
        assert said(capfd, "logs", "results/study", "quick").endswith(" s\n")
        assert main(["logs", "results/study", "slow", "2"]) == 1
        os.killpg(driver.pid, signal.SIGKILL)
    wait_for(lambda: not study.is_alive)
    assert "dead: process" in said(capfd, "status", "results/study")
    output = said(capfd, "logs", "results/study", "slow", "-f")
    assert output == "seed 0 logs in with <params.api_key>\nepoch 1 <begins>\nepoch 2 <begins>\n"
    assert said(capfd, "logs", "results/study", run.run) == follower.communicate(timeout=60)[0] == output
    assert not [file for file in Path("results").rglob("*.json") if SECRET in file.read_text()]

    hold.unlink()
    inline()
    resumed = said(capfd, "logs", "results/study", "slow", "0")
    assert resumed.startswith(f"{output}\n[the study was stopped here") and "all over" in resumed
    assert "study: finished" in said(capfd, "status", "results/study")
    assert not Path("results/study/running").exists()
    assert socket.gethostname() not in Path("results/study/status.json").read_text()
