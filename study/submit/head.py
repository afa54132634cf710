"""The head of a cluster, as a laptop reaches it: by ssh and rsync, with the login that Ray's launcher uses."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Container, Iterable, Sequence
from pathlib import Path, PurePath

from study.engine.launched import Login
from study.errors import StudyError

SSH_FAILED = 255
# As Ray's own: a cloud gives the same address to new machines, and a dead connection should show soon.
SSH_OPTIONS = (
    "StrictHostKeyChecking=no",
    f"UserKnownHostsFile={os.devnull}",
    "IdentitiesOnly=yes",
    "ConnectTimeout=20",
    "ServerAliveInterval=5",
    "ServerAliveCountMax=6",
    "LogLevel=ERROR",
)


class Unreachable(StudyError):
    pass


class Head:
    """Its paths start at the home folder."""

    def __init__(self, login: Login) -> None:
        if missing := [program for program in ("ssh", "rsync") if not shutil.which(program)]:
            raise StudyError(f"install {' and '.join(missing)}, which Ray's launcher needs too")
        options = [*SSH_OPTIONS, f"User={login.user}"]
        if login.proxy_command:
            options.append(f"ProxyCommand={login.proxy_command}")
        self.address = login.address
        self._ssh = ["ssh", *(f"-o{option}" for option in options), *(["-i", login.key] if login.key else [])]

    def run(self, command: str, given: str = "", answers: Container[int] = (0,)) -> int:
        """In a login shell, where the setup commands have put Python on the path. Its output is shown."""
        shell = shlex.join(["bash", "--login", "-i", "-c", f"source ~/.bashrc; {command}"])
        return self._call([*self._ssh, self.address, shell], given.encode(), answers)

    def send(self, folder: Path, files: Iterable[str], target: PurePath) -> None:
        """Only what differs travels. A link arrives as what it leads to."""
        rsync = f"mkdir -p {target} && rsync"
        self._rsync(["--rsync-path", rsync, "--force", f"{folder}/", f"{self.address}:{target}/"], files)

    def fetch(self, path: PurePath, folder: Path) -> None:
        """A file or folder, into `folder`."""
        folder.mkdir(parents=True, exist_ok=True)
        source = f"{self.address}:{path.anchor or '.'}"
        self._rsync(["--recursive", "--no-relative", source, f"{folder.absolute()}/"], [str(path)])

    def _rsync(self, words: Sequence[str], names: Iterable[str]) -> None:
        # Names go through a pipe, where no shell and no pattern can misread them.
        listed = b"".join(os.fsencode(f"./{name}\0") for name in names)
        ssh = " ".join("'" + word.replace("'", "''") + "'" for word in self._ssh)  # rsync's own way to quote
        options = ["--copy-links", "--times", "--perms", "--chmod=u+rwX", "--compress", "--from0"]
        self._call(["rsync", "--rsh", ssh, *options, "--files-from=-", *words], listed)

    def _call(self, words: Sequence[str], given: bytes, answers: Container[int] = (0,)) -> int:
        done = subprocess.run(words, input=given, stderr=subprocess.PIPE)
        if done.returncode in answers:
            return done.returncode
        lines = done.stderr.decode(errors="replace").splitlines()
        # A login shell with no terminal says so.
        cause = "\n".join(line for line in lines if not ("job control" in line or "process group" in line))
        if done.returncode == SSH_FAILED:
            raise Unreachable(f"no connection to {self.address}: {cause or 'it was closed'}")
        raise StudyError(f"{words[0]} to {self.address} failed: {cause}")
