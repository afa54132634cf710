"""One run of a command, in a fresh process as the engine gives it, or from its output alone."""

import os
import pickle
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

from study.protocol import Context
from study.spec.reader import read
from study.trainables.command import Command
from study.trainables.command.reading import Reader
from study.trainables.command.running import results
from study.trainables.command.screen import Screen

CALLER = """
import atexit, os, pickle, random, sys
from study.errors import StudyError

command, settings, context, before, after_each, answer = pickle.load(sys.stdin.buffer)
random.seed(7)
atexit.register(lambda: (sys.stdout.flush(), os._exit(0)))
exec(before)
found, error = [], ""
try:
    for result in command.fit(settings, 7, context):
        found.append(result)
        exec(after_each)
except StudyError as failure:
    error = str(failure)
answer.write_bytes(pickle.dumps((found, error)))
"""


def command_of(command, **keys):
    document = read({"command": command, "metric": "loss", **keys})
    trainable = Command.of(document.spec)
    return trainable, trainable.resolve(document.layers), document.spec.metric


def fit(command, final=True, before="", after_each="", **keys):
    """`before` and `after_each` are code for the calling process."""
    trainable, settings, metric = command_of(command, **keys)
    with TemporaryDirectory(prefix="a run [1] ") as folder:
        context = Context(
            Path(folder), Path(folder), metric=metric.name, mode=metric.mode, final=final, report=None
        )
        answer = Path(folder, "answer")
        done = subprocess.run(
            [sys.executable, "-P", "-c", CALLER],
            input=pickle.dumps((trainable, settings, context, before, after_each, answer)),
            env=os.environ | {"PATH": os.defpath},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            timeout=120,
        )
        log = done.stdout.decode(errors="replace")
        assert done.returncode == 0, log
        found, error = pickle.loads(answer.read_bytes())
    return SimpleNamespace(results=found, error=error, log=log)


def results_in(output, read=None, final=True, metric="loss", mode="min"):
    reader = Reader(read or {}, metric)
    lines = Screen().feed((output if isinstance(output, bytes) else output.encode()) + b"\n")
    context = Context(Path(), Path(), metric=metric, mode=mode, final=final)
    return list(results(map(reader.line, lines), reader, context))


def curve(found, metric="loss"):
    return [result["dev"][metric] for result in found if "dev" in result]
