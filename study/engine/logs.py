"""A run's output and errors, as they are kept: bounded, and with no credential in them."""

import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from study.errors import StudyError

KEPT_BYTES = 256 << 10  # of a log's end
SECRET_NAME = re.compile(r"SECRET|PASSWORD|(^|_)(TOKEN|KEY|KEY_ID)$")
_PLUMBING = tuple(str(Path(__file__).parents[1] / name) for name in ("engine", "trainables"))


def redact(text: str) -> str:
    for name in os.environ if text else ():
        if SECRET_NAME.search(name) and len(secret := os.environ[name]) >= 8:
            text = text.replace(secret, f"<{name}>")
    return text


def explain(error: BaseException) -> str:
    """The traceback from the trainable's first frame on."""
    if isinstance(error, StudyError):
        return str(error)
    summary = traceback.TracebackException.from_exception(error)
    summary.stack[:] = without_plumbing(summary.stack)
    return "".join(summary.format()).strip()


def without_plumbing(frames: list[traceback.FrameSummary]) -> list[traceback.FrameSummary]:
    ours = [index for index, frame in enumerate(frames) if frame.filename.startswith(_PLUMBING)]
    return [
        frame for frame in frames[max(ours, default=-1) + 1 :] if not frame.filename.startswith("<frozen")
    ]


def log_file(scratch: Path, run_id: str, rank: int = 0) -> Path:
    return scratch / f"{run_id}.{rank}.log"


def tail(log: Path) -> str:
    if not log.exists():
        return ""
    with log.open("rb") as file:
        start = file.seek(max(0, log.stat().st_size - KEPT_BYTES))
        return "[earlier output cut]\n" * bool(start) + file.read(KEPT_BYTES).decode(errors="replace")


@contextmanager
def captured(log: Path) -> Iterator[Callable[[], str]]:
    """Collect all that this process prints, native libraries included. The file outlasts only a crash."""

    def read() -> str:
        sys.stdout.flush()
        sys.stderr.flush()
        return tail(log)

    read()
    originals = {stream: os.dup(stream) for stream in (1, 2)}
    try:
        with log.open("ab") as file:
            for stream in originals:
                os.dup2(file.fileno(), stream)
        yield read
    finally:
        read()
        log.unlink(missing_ok=True)
        for stream, original in originals.items():
            os.dup2(original, stream)
            os.close(original)
