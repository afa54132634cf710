"""Refuses what would make runs depend on one another, or cost the user a file, where no copy protects."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re

MOST_REMEMBERED = 10_000
# A script may well add its result to such a file. Anything else that it loads and saves over holds its state.
LEDGERS = (".json", ".jsonl", ".csv", ".tsv", ".txt", ".log", ".md", ".yaml", ".yml", ".xlsx", ".lock", ".py")
ADVICE = "write to a relative path, which each run has to itself"


class UnsafeAccess(RuntimeError):
    """No OSError, which scripts catch and pass over."""


class Sharing:
    def __init__(self, owners: list[str], run: str, starting_points: list[str]) -> None:
        """Runs may go on from `starting_points`.

        The two `owners` folders tell which run has last replaced a file: one for this invocation, and one that lasts.
        """
        self.owners, self.run, self.starting_points = owners, run, starting_points
        self.loaded: set[str] = set()

    def note_loading(self, path: str) -> None:
        may_hold_state = not path.endswith(LEDGERS) or re.search("checkpoint|ckpt", os.path.basename(path))
        if (
            may_hold_state
            and len(self.loaded) < MOST_REMEMBERED
            and os.path.isfile(path)
            and os.path.getsize(path)
        ):
            self.loaded.add(path)

    def take(self, path: str, lastingly: bool = False) -> None:
        for folder in self.owners if lastingly else self.owners[:1]:
            os.makedirs(folder, exist_ok=True)
            with open(os.path.join(folder, _key(path)), "w") as file:
                file.write(self.run)

    def check_still_ours(self, path: str) -> None:
        if self._owner(path) not in (self.run, ""):
            raise UnsafeAccess(f"another run has replaced {path} since this one wrote it; {ADVICE}")

    def check_not_the_users(self, path: str) -> None:
        """For a file or folder of the project that is about to go."""
        below = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)
        for file in below if os.path.isdir(path) else [path]:
            if os.path.isfile(file) and os.path.getsize(file) and not self._owner(file):
                raise UnsafeAccess(
                    f"the run would replace or remove your file {file}; {ADVICE}, or move the file away"
                )

    def check_not_resumed(self, path: str, shown: str) -> None:
        """For a file that is about to be replaced."""
        is_meant = any(shown == start or shown.startswith(start + "/") for start in self.starting_points)
        if path in self.loaded and os.path.exists(shown) and self._owner(path) != self.run and not is_meant:
            raise UnsafeAccess(
                f"the run loaded {shown} and now saves over it, so it has gone on from the checkpoint of an earlier "
                f"training; move that file away and {ADVICE}, or list it under `inputs` if every run should start there"
            )

    def _owner(self, path: str) -> str:
        for folder in self.owners:
            with contextlib.suppress(FileNotFoundError), open(os.path.join(folder, _key(path))) as file:
                return file.read()
        return ""


def _key(path: str) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()
