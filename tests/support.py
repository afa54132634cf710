"""Running studies in tests: through the real command, or in this process with no Ray."""

import io
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path
from textwrap import dedent

from pandas.testing import assert_frame_equal
from rich.console import Console

import study
from study.engine.isolation.runner import Runner
from study.session import invocation
from study.session.training import Training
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
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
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
    """The content of each record, by its id."""
    return {
        f"{path.parent.name}-{path.stem}": path.read_bytes()
        for path in Path(storage, ".store").glob("results/*/*.json")
    }


def assert_undisturbed(spec, *overrides, storage="results"):
    found, calm = study.load(f"{storage}/study"), inline(*overrides, "storage=calm", spec=spec).tables
    assert_frame_equal(
        found.runs.drop(columns=["seconds", "node"]),
        calm.runs.drop(columns=["seconds", "node"]),
        check_dtype=False,
    )
    for table in ("epochs", "examples", "gains"):
        assert_frame_equal(getattr(found, table), getattr(calm, table), check_dtype=False)


class InlineTraining(Training):
    """The real planner, dispatcher, runner and store; only Tune's part, carrying jobs to workers, is done here."""

    def __init__(self, slots=1, most_jobs=None):
        super().__init__("local")
        self.slots, self.most_jobs = slots, most_jobs

    def _run(self, dispatcher, sessions, is_watched):
        dispatcher.slots, held, count = self.slots, [], 0
        runners = [self.enter_context(closing(Runner(self._workspaces[session]))) for session in sessions]
        while not (dispatcher.is_over or count == self.most_jobs):
            while job := dispatcher.next_job(name := f"{count}.{len(held)}"):
                held.append((name, job))
            if held:
                (name, job), unwanted, count = held.pop(0), set(), count + 1

                def emit(event, name=name, unwanted=unwanted):
                    unwanted.update(dispatcher.handle(name, [event]))

                for task in job.tasks:
                    runners[job.study].run(task, emit, unwanted)
                dispatcher.end_job(name)
                dispatcher.tick()
        return []


def inline(
    *overrides, spec="study.yaml", force=False, keep_cached=False, function=None, before=None, **limits
):
    """A study's session, with its `tables` and `output`. `before` is called once the study is planned."""
    specs, output = spec if isinstance(spec, list) else [spec], io.StringIO()
    with like_a_new_process(), files_pinned():
        sessions = invocation.open_sessions(
            specs, overrides, Console(file=output, width=500), function, force
        )
        if before:
            before()
        tables = invocation.train(sessions, InlineTraining(**limits), keep_cached)
    for session, its in zip(sessions, tables, strict=True):
        session.tables, session.output = its, output.getvalue()
    return sessions if isinstance(spec, list) else sessions[0]


def trained(*overrides, **options):
    return inline(*overrides, **options).progress.done


@contextmanager
def like_a_new_process():
    path, folder = sys.path.copy(), Path.cwd()
    try:
        yield
    finally:
        sys.path[:] = path
        sys.path_importer_cache.clear()
        loading.forget([folder] if folder != ROOT else [])
