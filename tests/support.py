"""Running studies in tests: through the real command, or in this process with no Ray."""

import io
import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from textwrap import dedent

from pandas.testing import assert_frame_equal
from rich.console import Console

import study
from study.engine.runner import WorkerSpent, run_job
from study.engine.schedule import Schedule
from study.engine.workspace import Workspace
from study.planner.plan import load_plan
from study.session import Session
from study.support.files import files_pinned
from study.trainables import loading

ROOT = Path(__file__).parents[1]
COMMAND = [sys.executable, "-m", "study.run"]

# Each start leaves a line in the file that TRACE names, so that tests can count trainings.
JOB = """
import json, os, random, time

def fit(params, seed):
    'A kind may be given, and changes only the noise.'
    print(line := json.dumps([params, seed], sort_keys=True))
    with open(os.environ.get("TRACE", os.devnull), "a") as trace:
        trace.write(line + "\\n")
    noise = random.Random(repr((seed, sorted(params.items()))))
    for epoch in range(4):
        time.sleep(params.get("sleep", 0))
        skill = 0.5 + params["width"] / 250 - abs(params.get("lr", 0.1) - 0.1) + 0.01 * (epoch % 3)
        answers = [noise.random() < skill for _ in range(60)]
        yield {"train": {"loss": 1 / (epoch + 1)}, "dev": {"accuracy": skill}, "test": {"accuracy": answers}}
"""
SPEC = """
trainable: job.py:fit
params: {width: 64, lr: 0.1, sleep: 0}
metric: accuracy
variants: {full: {}, narrow: {params.width: 8}}
seeds: 2
"""


def write(path, text):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(dedent(text).lstrip("\n"))
    return path


def command(*words, timeout=240, **variables):
    done = subprocess.run(
        [*COMMAND, *words], env=os.environ | variables, capture_output=True, text=True, timeout=timeout
    )
    done.output = done.stdout + done.stderr
    return done


@contextmanager
def started(*words, **variables):
    """The command in a process group of its own, as a terminal would start it."""
    process = subprocess.Popen(
        [*COMMAND, *words],
        env=os.environ | variables,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
    )
    try:
        yield process
    finally:
        process.kill()
        process.wait()
        process.stdout.close()


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


def trace():
    path = Path(os.environ["TRACE"])
    return path.read_text().splitlines() if path.exists() else []


def stored(storage="results"):
    return {
        path.stem: path.read_bytes()
        for path in Path(storage, ".store").glob("*/**/*.json")
        if "studies" not in path.parts
    }


def assert_undisturbed(spec, *overrides, storage="results"):
    found, calm = study.load(f"{storage}/study"), inline(*overrides, "storage=calm", spec=spec).tables
    assert_frame_equal(
        found.runs.drop(columns="seconds"), calm.runs.drop(columns="seconds"), check_dtype=False
    )
    for table in ("epochs", "examples", "gains"):
        assert_frame_equal(getattr(found, table), getattr(calm, table), check_dtype=False)


class InlineSession(Session):
    """The real schedule, runner and store; only Tune's part, carrying jobs to workers, is done here."""

    slots, most_jobs = 1, None

    def _train(self, address):
        schedule, held, count = Schedule(self.ledger, self.progress), [], 0
        schedule.slots = self.slots
        schedule.start()
        workspace = Workspace.of(self.plan.program, scratch=Path(os.environ["STUDY_CACHE"], "scratch"))
        while not (schedule.is_over or schedule.hopeless or count == self.most_jobs):
            while job := schedule.next_job(name := f"{count}.{len(held)}"):
                held.append((name, job))
            if held:
                (name, job), events, count = held.pop(0), [], count + 1
                try:
                    run_job(job, workspace, events.append)
                except WorkerSpent:
                    pass
                finally:
                    schedule.handle(name, events)
                schedule.end_job(name)
        schedule.writer.flush()
        self.hopeless = schedule.hopeless


def inline(*overrides, spec="study.yaml", force=False, **limits):
    with like_a_new_process(), files_pinned():
        session = InlineSession(load_plan(spec, overrides), Console(file=io.StringIO()), "a test", force)
        vars(session).update(limits)
        session.tables = session.run()
    return session


@contextmanager
def like_a_new_process():
    path, folder = sys.path.copy(), Path.cwd()
    try:
        yield
    finally:
        sys.path[:] = path
        sys.path_importer_cache.clear()
        loading.forget([folder] if folder != ROOT else [])
        loading._unforeseen.clear()
