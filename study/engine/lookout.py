"""Follows the nodes while a study trains: it waits for enough of them, and tells the user what it sees."""

import math
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import timedelta

from study.engine import placement as placing
from study.engine.dispatcher import Dispatcher
from study.engine.placement import Placement
from study.engine.roster import Node
from study.engine.survey import Survey
from study.errors import StudyError
from study.spec.schema import Resources

LOOK_SECONDS = 1
PATIENCE_SECONDS = 20  # before a wait is explained
REMINDER_SECONDS = 120
FIRST_WORKER_SECONDS = 300  # that a study waits for workers that may never come
BAD_NODES_ALLOWED = 3  # with no good one, before it stops: an autoscaler would go on starting more of them
MOST_NAMED = 8


class Lookout:
    def __init__(
        self, survey: Survey, dispatcher: Dispatcher, wanted: Resources, on_tick: Callable[[], None]
    ) -> None:
        self.survey, self.dispatcher, self.wanted, self.on_tick = survey, dispatcher, wanted, on_tick
        self.roster = dispatcher.roster
        self.roster.holds_a_run = self._holds_a_run
        self.possible = placing.possible_nodes() if survey.is_remote else []
        self.promised = placing.promised_nodes() if survey.is_remote else 1
        self.nodes: list[Node] = []  # that are up and not avoided
        self.seen: dict[str, Node] = {}
        self._gpu = 0.0  # that each of a run's workers needs
        self._ever_avoided: set[str] = set()
        self._has_begun = self._began_with_the_head_alone = False
        self._began = self._looked = self._waiting_since = time.monotonic()
        self._explained = -math.inf

    @property
    def shapes(self) -> list[dict[str, float]]:
        return [node.resources for node in self.nodes]

    def first_placement(self) -> Placement:
        """It waits while the cluster is still coming up."""
        self.look()
        while True:
            try:
                placement = placing.place(self.wanted, self.possible or self.shapes)
            except StudyError as error:
                if self.possible or not self._is_coming_up():
                    raise
                self._explain("nodes to join", str(error).partition(";")[0].removeprefix("resources: "))
            else:
                if not self._may_get_gpus(placement):
                    break
                self._explain("a worker to join", "it may have a GPU; set resources.gpu=0 to start without")
            time.sleep(LOOK_SECONDS / 4)
            self.look()
            self.dispatcher.tick()
            self.on_tick()
        self.wanted = self.wanted.model_copy(update={"gpu": placement.gpu})  # later nodes do not change it
        self._end_wait()
        return placement

    def look(self, waits: bool = True) -> None:
        self._looked = time.monotonic()
        up, before = self.survey.nodes(waits), self.nodes
        if not self._has_begun:
            self.roster.say(self._first_line(up))
            self._began_with_the_head_alone = self.survey.is_remote and self.survey.up == 1
        for node in up if self._has_begun else []:
            if node.id not in self.seen:
                self.roster.say(f"Node joined: {_described([node])}")
        for node in before:
            if all(node.id != each.id for each in up):
                self.roster.say(f"Node left: {node.name}")
        sound = [node.resources for node in up if not node.fault]
        self._gpu = placing.gpu_share(self.wanted, self.possible or sound)
        if self.survey.is_remote:
            # A head with no GPU has no say in which torch the GPU workers should have.
            self.roster.update([node for node in up if node.fault or self._room(node)])
        self.seen |= {node.id: node for node in up}
        self.nodes, self._has_begun = [node for node in up if node.id not in self.roster.avoided], True
        self._check_some_node_can_train()

    def tick(self) -> None:
        if time.monotonic() - self._looked > LOOK_SECONDS:
            self.look(waits=False)
            with suppress(StudyError):  # nodes that are gone may come back
                self.dispatcher.slots = placing.place(self.wanted, self.possible or self.shapes).slots
            if self.dispatcher.is_training:
                self._end_wait()
            elif time.monotonic() - self._waiting_since > PATIENCE_SECONDS:
                self._explain(*self._obstacle())
        self.on_tick()

    def _first_line(self, up: Sequence[Node]) -> str:
        if not self.survey.is_remote:
            return f"Nodes: this machine ({placing.described(up[0].resources)})"
        line = f"Nodes: {_described(up) or 'none with cores yet'}"
        if self.possible or self.wanted.autoscale:
            return f"{line}; the autoscaler adds more as runs need them"
        if self.survey.up < self.promised:
            return f"{line}; {self.promised - self.survey.up} more to join"
        return line

    def _room(self, node: Node) -> int:
        return placing.holds(node.resources, self.wanted.cpu, self._gpu)

    def _holds_a_run(self, nodes: Sequence[Node]) -> bool:
        return sum(map(self._room, nodes)) >= self.wanted.workers

    def _is_coming_up(self) -> bool:
        """Nodes that are started by hand promise nothing, but a head alone is hardly the whole cluster."""
        if self.promised > 1:
            return self.survey.up < self.promised
        return self._began_with_the_head_alone and (self._is_early() or not self.seen)

    def _is_early(self) -> bool:
        return time.monotonic() - self._began < FIRST_WORKER_SECONDS

    def _may_get_gpus(self, placement: Placement) -> bool:
        """A study takes GPUs from its first run on or never, as its variants must train alike."""
        is_open = self.wanted.gpu is None and not placement.gpu and not self.possible
        return is_open and self._is_early() and self.survey.up == 1 < self.promised

    def _check_some_node_can_train(self) -> None:
        self._ever_avoided |= self.roster.avoided.keys()
        good = [
            node for node in self.seen.values() if node in self.nodes or node.id not in self._ever_avoided
        ]
        if not self.roster.avoided or self._holds_a_run(good):  # one that has left may come back
            return
        may_grow = self.possible or self.wanted.autoscale or self._is_coming_up()
        if not may_grow or len(self._ever_avoided) >= BAD_NODES_ALLOWED:
            node, reason = next(iter(self.roster.avoided.items()))
            raise StudyError(f"no node can train the study. On {self.seen[node].name}, {reason}")

    def _obstacle(self) -> tuple[str, str]:
        needed = placing.described({"CPU": self.wanted.cpu, "GPU": self.wanted.gpu or 0})
        needs = f"a run needs {self.wanted.workers} × ({needed})"
        if not self._holds_a_run(self.nodes):
            if self.possible or self.wanted.autoscale:
                return "the autoscaler to start a node", f"{needs}; `ray status` shows how far it is"
            return "nodes to join", needs
        if not self.survey.is_remote:
            return "a worker to start", "it is slow to load its libraries, as on a busy machine"
        free = placing.described(self.survey.free())
        return "a worker to start", f"{needs}; other Ray jobs and the workers that are starting leave {free}"

    def _explain(self, awaited: str, details: str) -> None:
        for study in self.dispatcher.studies:
            study.progress.awaited = awaited
        if time.monotonic() - self._explained > REMINDER_SECONDS:
            self._explained = time.monotonic()
            waited = round(self._explained - self._waiting_since)
            since = f", for {timedelta(seconds=waited)} now" if waited >= PATIENCE_SECONDS else ""
            self.roster.say(f"Waiting for {awaited}{since}: {details}")

    def _end_wait(self) -> None:
        self._waiting_since, self._explained = time.monotonic(), -math.inf
        for study in self.dispatcher.studies:
            study.progress.awaited = ""


def _described(nodes: Sequence[Node]) -> str:
    named = [f"{node.name} ({placing.described(node.resources)})" for node in nodes[:MOST_NAMED]]
    others = f" and {len(nodes) - MOST_NAMED} more" if len(nodes) > MOST_NAMED else ""
    return ", ".join(named) + others
