"""The one place that decides whether a stored result or checkpoint still stands for a run."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import NamedTuple

from study.store.claims import Claim
from study.store.records import Usage
from study.support import libraries
from study.trainables.program import Program, variable_digest
from study.trainables.project import CHANGED
from study.trainables.runs import Run

LIBRARY = "library "


class Change(NamedTuple):
    what: str
    then: str
    now: str

    def __str__(self) -> str:
        if self == FORCED:
            return self.what
        if self.what.startswith(LIBRARY):
            return f"{self.what.removeprefix(LIBRARY)} {self.then} → {self.now}"
        return f"{self.what} {CHANGED}" if self.then == CHANGED else f"{self.what} changed"


FORCED = Change("--force", "", "")


class Validity:
    def __init__(self, program: Program, claim: Claim, nodes: Sequence[Mapping[str, str]] = ()) -> None:
        """`nodes` has the libraries of each node that could train a run, where a cluster was asked."""
        self.program, self.claim, self.nodes = program, claim, nodes
        self._installed_in = cache(lambda folder: libraries.installed([folder]))

    def objections(self, run: Run, used: Usage, written: float, first_stage: str) -> list[Change]:
        """Why it no longer counts; nothing if it does. `first_stage` is the record that the run would start from."""
        if written < self.claim.forced:
            return [FORCED]
        found = [change for change in self.changes(run, used) if change not in self.claim.kept.changes]
        if not found and used.first_stage != first_stage:
            return [Change("its first stage", used.first_stage, first_stage)]
        return found

    def changes(self, run: Run, used: Usage) -> Iterator[Change]:
        """All that differs now, whether `--keep-cached` has accepted it or not."""
        code = run.configuration.code
        for name in dict.fromkeys([*code, *used.code]) if code != used.code else ():
            if code.get(name) != used.code.get(name):
                yield Change(f"the code of {name}", used.code.get(name, ""), code.get(name, ""))
        for name, then in used.files.items():
            if (now := self.program.project.digest(name)) != then:
                yield Change(f"the list of files in {name}" if name.endswith("/") else name, then, now)
        for name, then in used.variables.items():
            if (now := variable_digest(name)) != then:
                yield Change(f"${name}", then, now)
        for name, then in used.libraries.items():
            if (now := self._version_now(name, used)) != then:
                yield Change(f"{LIBRARY}{name}", then, now)

    def _version_now(self, name: str, used: Usage) -> str:
        """What a new run would import. Where that cannot be seen from here, it is taken to be the same."""
        then = used.libraries[name]
        if folder := used.library_folders.get(name):
            return self._installed_in(folder).get(name, then)
        if on_nodes := [node[name] for node in self.nodes if name in node]:
            return then if then in on_nodes else on_nodes[0]
        ours = self.program.installed.get(name, then)
        return then if ours == used.driver_libraries.get(name) else ours
