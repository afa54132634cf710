"""Start a command, and pass its output on as it comes."""

import os
import select
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from study.errors import StudyError
from study.trainables.command import as_main, python

QUIET_SECONDS = 0.05  # after this long without output, the caller gets a turn
EXIT_POLL_SECONDS = 0.002
PIPE_BYTES = 1 << 20  # the most that a pipe can hold


class Process:
    """Its stdout and stderr share one pipe, which keeps their lines in order."""

    def __init__(self, words: Sequence[str], false_options: Sequence[str]) -> None:
        self.exit_code: int | None = None  # negative for a signal
        self._pipe, writer = os.pipe()
        environment = _environment()
        try:
            script = python.script_of(words)
            if script and python.can_be_forked(script):
                self._pid = as_main.fork(script, false_options, environment, writer, unused=self._pipe)
            else:
                self._started = _start(words, environment, writer)  # kept, or Popen would reap it itself
                self._pid = self._started.pid
        finally:
            os.close(writer)

    def output(self) -> Iterator[bytes]:
        """Ends when the program does, even if a process that it left behind still holds the pipe."""
        while self.exit_code is None:
            ended, status = os.waitpid(self._pid, os.WNOHANG)
            if ended:
                self.exit_code = os.waitstatus_to_exitcode(status)
            piece = b""
            if select.select([self._pipe], [], [], 0 if ended else QUIET_SECONDS)[0]:
                piece = os.read(self._pipe, PIPE_BYTES)
                if not piece and not ended:
                    time.sleep(EXIT_POLL_SECONDS)
            with open(sys.stdout.fileno(), "wb", closefd=False) as log:
                log.write(piece)
            yield piece

    def close(self) -> None:
        if self.exit_code is None:
            os.kill(self._pid, signal.SIGKILL)
            os.waitpid(self._pid, 0)
        os.close(self._pipe)

    def check_success(self) -> None:
        assert self.exit_code is not None
        if self.exit_code > 0:
            raise StudyError(f"the command ended with exit code {self.exit_code}")
        if self.exit_code < 0:
            raise StudyError(
                f"the command was ended by signal {-self.exit_code} ({signal.strsignal(-self.exit_code)})"
            )


def _environment() -> dict[str, str]:
    """As if our Python environment were activated, so that torchrun or a shell script's python is ours."""
    ours, found = Path(sys.executable).parent, shutil.which("python3")
    environment = {**os.environ, "PYTHONUNBUFFERED": "1"}
    if not found or Path(found).parent != ours:
        environment["PATH"] = os.pathsep.join([str(ours), *os.get_exec_path()])
    return environment


def _start(words: Sequence[str], environment: dict[str, str], output: int) -> subprocess.Popen[bytes]:
    program = sys.executable if python.is_our_python(words[0]) else words[0]
    try:
        return subprocess.Popen([program, *words[1:]], env=environment, stdout=output, stderr=output)
    except OSError as error:
        hint = f"; write ./{program} or name its interpreter" if Path(program).is_file() else ""
        raise StudyError(f"cannot start {program}: {error.strerror}{hint}") from None
