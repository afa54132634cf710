"""A run's own process, from the fork to its exit."""

import atexit
import faulthandler
import fcntl
import os
import pdb
import pickle
import signal
import sys
import tempfile
import traceback
from collections.abc import Generator
from contextlib import closing, suppress
from pathlib import Path
from typing import NoReturn

from study.engine.isolation.recorder import Recorder, RunOver
from study.engine.isolation.request import OUTPUT, REQUEST, STACK, STARTED, Request, Surroundings
from study.engine.isolation.seeding import seed_globals
from study.engine.isolation.watcher.study_sharing import UnsafeAccess
from study.engine.isolation.watcher.study_watcher import watch
from study.errors import StudyError
from study.protocol import Result, Trainable
from study.support.exiting import flush_open_files
from study.trainables import loading
from study.trainables.command import Command
from study.trainables.sources import PACKAGE

SHOW_STACK = signal.SIGRTMIN + 1  # no script's own handler is likely to take it
_OURS = (str(PACKAGE / "engine"), str(PACKAGE / "trainables"), "<frozen", "<string>")


def main(folder: Path, earlier_error: str) -> NoReturn:
    # Exit handlers run last in, first out: the run's own get their turn, and the slow unloading of libraries does not.
    atexit.register(_exit_at_once)
    request: Request = pickle.loads((folder / REQUEST).read_bytes())
    if not request.interactive:
        with (folder / OUTPUT).open("ab") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
    _reopen_inherited_files()
    faulthandler.enable()
    faulthandler.register(SHOW_STACK, os.open(folder / STACK, os.O_WRONLY | os.O_CREAT), all_threads=False)
    with suppress(OSError):  # where memory runs out, the kernel should pick a run, and not the driver
        Path("/proc/self/oom_score_adj").write_text("1000")
    recorders, error, process = dict[int, Recorder](), earlier_error, os.getpid()
    try:
        recorders.update((seed, Recorder(request, folder / run)) for seed, run in request.run_ids.items())
        enter(request.surroundings)
        if not error:
            _train(request, recorders, folder)
    except RunOver:
        pass
    except BaseException as raised:  # sys.exit() included
        if os.getpid() != process:
            raise  # a fork of the script's own is leaving
        error = explain(raised)
        if request.interactive and sys.stdin.isatty():
            traceback.print_exc()
            pdb.post_mortem()
    if os.getpid() == process:
        for recorder in recorders.values():
            recorder.close(error)
    sys.exit()


def enter(surroundings: Surroundings) -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, [])  # Ray's processes hold some signals back
    os.environ.clear()
    os.environ.update(surroundings.environment)
    os.chdir(surroundings.folder)
    root = surroundings.watch["root"] if surroundings.watch else ""
    uncopied = [folder for folder in sys.path if root + folder not in surroundings.import_path]
    sys.path[:] = [*surroundings.import_path, *uncopied]
    sys.argv = sys.argv[:1]
    tempfile.tempdir = None
    if surroundings.watch:
        own = [folder for folder in surroundings.import_path if folder.startswith(root)]
        loading.yield_to_own_modules(own)
        watch(dict(surroundings.watch))


def explain(error: BaseException) -> str:
    """The traceback from the trainable's first frame on."""
    if isinstance(error, StudyError | UnsafeAccess):
        return str(error)
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = without_our_frames(summary.stack)
    return "".join(summary.format()).strip()


def without_our_frames(frames: list[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    return [frame for frame in frames if not frame.filename.startswith(_OURS)]


def _train(request: Request, recorders: dict[int, Recorder], folder: Path) -> None:
    first_seed = next(iter(recorders))
    seed_globals(first_seed)  # for code that runs at import
    trainable = loading.load(request.trainable) if isinstance(request.trainable, str) else request.trainable
    device = _join_group(request) if not isinstance(trainable, Command) else request.device
    scorers = {metric: loading.load(entry) for metric, entry in request.scoring.items()}
    trainable.warm_up(request.settings)
    seed_globals(first_seed)  # so that what an import has drawn does not shift the run's own numbers
    (folder / STARTED).touch()
    for recorder in recorders.values():
        recorder.start(device, scorers)
    with closing(_results(trainable, request, recorders)) as results:
        for seed, result in results:
            if len(recorders) == 1:
                recorders[seed].context.report(result)
            elif not recorders[seed].is_over:
                recorders[seed].add(result)


def _results(
    trainable: Trainable, request: Request, recorders: dict[int, Recorder]
) -> Generator[tuple[int, Result]]:
    contexts = {seed: recorder.context for seed, recorder in recorders.items()}
    if len(contexts) > 1:
        yield from trainable.fit_together(request.settings, contexts)
    else:
        [(seed, context)] = contexts.items()
        yield from ((seed, result) for result in trainable.fit(request.settings, seed, context))


def _join_group(request: Request) -> str:
    """Returns the device that torch can really use."""
    if request.device == "cpu" and not request.backend:
        return "cpu"
    import torch

    device = request.device if torch.cuda.is_available() else "cpu"
    if device != "cpu":
        torch.cuda.set_device(device)
    if request.backend:
        backend = request.backend if device != "cpu" else "gloo"
        torch.distributed.init_process_group(backend, rank=request.rank, world_size=request.world_size)
    return device


def _reopen_inherited_files() -> None:
    """Forks share the position in a file that a preloaded module keeps open."""
    for link in list(Path("/proc/self/fd").iterdir()):
        if int(link.name) > 2 and link.is_file():
            inherited = int(link.name)
            own = os.open(link, fcntl.fcntl(inherited, fcntl.F_GETFL) & (os.O_ACCMODE | os.O_APPEND))
            os.lseek(own, os.lseek(inherited, 0, os.SEEK_CUR), os.SEEK_SET)
            os.dup2(own, inherited, inheritable=False)
            os.close(own)


def _exit_at_once() -> None:
    flush_open_files()
    os._exit(0)
