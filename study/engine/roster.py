"""Which nodes a study trains on, and which it avoids and why. It knows nothing of Ray."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from study.store.events import Accesses
from study.store.records import Usage

# Errors that another machine may not have.
OF_THE_MACHINE = re.compile(
    r"^.*(ImportError|ModuleNotFoundError|FileNotFoundError|PermissionError|OSError|No such file or directory"
    r"|not found|cannot start|Permission denied|No space left|Illegal instruction|Bus error|forked from has ended"
    r"|NVIDIA driver|CUDA (driver|initialization|unknown)|no kernel image|busy or unavailable|ECC error).*$",
    re.MULTILINE,
)
LOCAL = "local"  # results are shared and published, so they name a machine only where there was a choice
STRIKES = 3  # in a row, for a node that has trained runs before


@dataclass(frozen=True)
class Node:
    id: str  # Ray's. A machine that joins again has a new one, and so a new chance.
    name: str
    resources: dict[str, float]
    libraries: Mapping[str, str] = field(default_factory=dict)
    fault: str = ""  # why it cannot even start a worker


class Roster:
    def __init__(self, say: Callable[[str], None] = print, own_libraries: Mapping[str, str] | None = None):
        """`own_libraries` are the driver's. They break a tie between nodes."""
        self.say, self.own_libraries = say, own_libraries or {}
        self.nodes: Sequence[Node] = ()  # none where the study runs on a Ray of its own
        self.avoided: dict[str, str] = {}  # the reasons, by id
        self.holds_a_run: Callable[[Sequence[Node]], bool] = bool
        self._names: dict[str, str] = {}  # by id, also of nodes that have left
        self._imported: set[str] = set()  # libraries on which the nodes must agree
        self._stored: dict[str, str] = {}  # versions of the results that the study began with
        self._settled: dict[str, str] = {}  # versions of those that it has trained since
        self._showing: dict[str, set[str]] = defaultdict(set)  # by symptom, the nodes that had it
        self._moved: dict[str, dict[str, str]] = defaultdict(dict)  # by run, its error on each node
        self._strikes_left: dict[str, int] = defaultdict(lambda: 1)
        self._failing: dict[str, str] = {}

    @property
    def is_cluster(self) -> bool:
        return bool(self._names)

    @property
    def usable(self) -> list[Node]:
        return [node for node in self.nodes if node.id not in self.avoided]

    def expect(self, libraries: Iterable[str], stored: Iterable[Usage]) -> None:
        """What runs are known to import before any has trained."""
        for used in stored:
            self._stored |= {
                name: used.libraries[name] for name in used.libraries.keys() - used.library_folders.keys()
            }
        self._imported |= {*libraries, *self._stored}

    def update(self, nodes: Sequence[Node]) -> None:
        """With those that are up and could take part in a run."""
        self.nodes = nodes
        self._names |= {node.id: node.name for node in nodes}
        self._judge()

    def named(self, ids: Iterable[str]) -> str:
        return ", ".join(sorted(self._names.get(node, node) for node in ids)) if self.is_cluster else LOCAL

    def excluded(self, run: str) -> frozenset[str]:
        """The nodes that a run's next attempt must stay off."""
        suspects = {
            node for error in self._moved.get(run, {}).values() for node in self._showing[_kind(error)]
        }
        return frozenset({*self.avoided, *(suspects if self._fits_without(suspects) else ())})

    def judge_work(self, ids: Sequence[str], accesses: Accesses) -> str:
        """Why a checkpoint or result does not count, as when it used a library on which its nodes stand apart."""
        versions = {name: version for name, (version, folder) in accesses.libraries.items() if not folder}
        if not (self.is_cluster and ids):
            return ""
        if not versions.keys() <= self._imported:
            self._imported |= versions.keys()
            self._judge()
        if objection := self._objection(ids):
            return objection
        self._settled = versions | self._settled
        return ""

    def judge_success(self, run: str, ids: Sequence[str], accesses: Accesses) -> str:
        """Why the result does not count."""
        if objection := self.judge_work(ids, accesses):
            return objection
        self._strikes_left |= dict.fromkeys(ids, STRIKES)
        # Its earlier failures have now proved to be the fault of their nodes.
        for node, error in self._moved.pop(run, {}).items():
            if node not in ids:
                self._strikes_left[node] -= 1
                if self._strikes_left[node] <= 0:
                    self._failing.setdefault(
                        node, f"a run that trains on {self.named(ids)} failed there: {error}"
                    )
                    self._judge()
        return ""

    def judge_failure(self, run: str, ids: Sequence[str], error: str) -> str:
        """Why a run that failed on these nodes should try another. Empty if the fault is its own."""
        if objection := self._objection(ids):
            return objection
        symptoms = [match[0].strip() for match in OF_THE_MACHINE.finditer(error)]
        if not symptoms or set(ids) <= self._moved.get(run, {}).keys():
            return ""
        showing = self._showing[_kind(symptoms[-1])]
        is_news = not showing
        showing.update(ids)
        if not self._fits_without(showing):
            return ""
        self._moved[run] |= dict.fromkeys(ids, symptoms[-1])
        if is_news:
            self.say(f"A run failed on {self.named(ids)}, and is tried on another node: {symptoms[-1]}")
        return f"On {self.named(ids)}: {symptoms[-1]}"

    def _objection(self, ids: Sequence[str]) -> str:
        bad = self.avoided.keys() & set(ids)
        return f"It was on {self.named(bad)}, which the study avoids" if bad else ""

    def _fits_without(self, ids: set[str]) -> bool:
        return self.holds_a_run([node for node in self.usable if node.id not in ids])

    def _judge(self) -> None:
        sound = [node for node in self.nodes if not node.fault and node.id not in self._failing]
        agreed = {name: version for name in sorted(self._imported) if (version := self._agreed(name, sound))}
        avoided = {}
        for node in self.nodes:
            if reason := node.fault or self._failing.get(node.id) or _misfit(node, agreed, sound):
                avoided[node.id] = reason
                if node.id not in self.avoided:
                    self.say(f"Node {node.name} is avoided: {reason}")
        self.avoided = avoided

    def _agreed(self, name: str, nodes: Sequence[Node]) -> str:
        """A variant must not gain from a library's version, so all runs get the same."""
        votes = Counter(node.libraries[name] for node in nodes if name in node.libraries)
        if name in self._settled:
            return self._settled[name]
        if self._stored.get(name) in votes:
            return self._stored[name]
        ours = self.own_libraries.get(name)
        return max(votes, key=lambda version: (votes[version], version == ours), default="")


def _kind(error: str) -> str:
    """The same for each seed, and in each scratch folder."""
    return re.sub(r"\S*/|\d+", "", error)


def _misfit(node: Node, agreed: Mapping[str, str], nodes: Sequence[Node]) -> str:
    """Where most nodes lack a library, the code may well do without it. Their runs will show."""
    for name, version in agreed.items() if node.libraries else ():
        if node.libraries.get(name, version) != version:
            return f"it has {name} {node.libraries[name]}, and the study uses {version}"
        if name not in node.libraries and 2 * sum(name in each.libraries for each in nodes) >= len(nodes):
            return f"it lacks {name}, of which the study uses {version}"
    return ""
