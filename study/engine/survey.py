"""Asks Ray which nodes are up, and asks each of a cluster's nodes once what it has."""

import importlib
import os
import time
from collections import Counter
from dataclasses import replace
from typing import Any

import ray

from study.engine.roster import Node
from study.support import libraries, machine

ANSWER_SECONDS = 60  # after which a node is taken as Ray describes it, until it does answer


class Survey:
    def __init__(self, is_remote: bool) -> None:
        self.is_remote = is_remote
        self.up = 0  # a head with no cores included
        self._known: dict[str, Node] = {}
        self._asked: dict[str, tuple[Any, float]] = {}  # each answer to come, and when it is overdue

    def nodes(self, waits: bool = True) -> list[Node]:
        """Those that are up and have cores. Unless it `waits`, one that has not answered yet is left out."""
        alive = [each for each in ray.nodes() if each["Alive"]]
        self.up = len(alive)
        listed = [
            Node(each["NodeID"], each["NodeManagerHostname"], each["Resources"])
            for each in alive
            if each["Resources"].get("CPU")
        ]
        if not self.is_remote:
            return listed
        for node in listed:
            if node.id not in self._asked:
                asking = _look.options(label_selector={"ray.io/node-id": node.id})
                self._asked[node.id] = asking.remote(node), time.monotonic() + ANSWER_SECONDS
        known = [
            found for node in listed if (found := self._known.get(node.id) or self._collect(node, waits))
        ]
        namesakes = Counter(node.name for node in known)
        addresses = {each["NodeID"]: each["NodeManagerAddress"] for each in alive}
        for position, node in enumerate(known):
            if namesakes[node.name] > 1:
                known[position] = replace(node, name=f"{node.name}@{addresses[node.id]}")
        return sorted(known, key=lambda node: node.name)

    def free(self) -> dict[str, float]:
        """What no job holds, on all nodes together."""
        return ray.available_resources()

    def _collect(self, node: Node, waits: bool) -> Node | None:
        answer, overdue = self._asked[node.id]
        try:
            self._known[node.id] = ray.get(answer, timeout=max(0, overdue - time.monotonic()) if waits else 0)
        except ray.exceptions.GetTimeoutError:
            return node if time.monotonic() >= overdue else None
        except (ray.exceptions.RayTaskError, ray.exceptions.RuntimeEnvSetupError) as error:
            self._known[node.id] = replace(node, fault=_fault(str(error)))
        except ray.exceptions.RayError:  # it is leaving, or short of memory for the moment
            self._known[node.id] = node
        return self._known[node.id]


@ray.remote(num_cpus=0)
def _look(node: Node) -> Node:
    node = replace(node, name=machine.name(), libraries=libraries.installed())
    if node.resources["CPU"] == os.cpu_count():  # Ray's default, which ignores Slurm and taskset
        node.resources["CPU"] = machine.cores()
    try:
        importlib.import_module("study.engine.worker")
    except Exception as error:
        cause = error.__cause__ or error  # Ray's own message names no library
        return replace(node, fault=_fault(f"{type(cause).__name__}: {cause}"))
    return node


def _fault(error: str) -> str:
    return "it cannot start a worker: " + error.strip().rpartition("\n")[2]
