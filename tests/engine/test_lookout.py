"""Waiting for nodes, with a scripted cluster and clock. test_cluster.py has it on Ray."""

from types import SimpleNamespace

import pytest

from study.engine import lookout as looking
from study.engine.dispatcher import Dispatcher
from study.engine.lookout import Lookout
from study.engine.roster import Node, Roster
from study.errors import StudyError
from study.spec.schema import Resources

HEAD = Node("head", "head", {"CPU": 2}, {"torch": "1+cpu"})
BROKEN = Node("broken", "broken", {"CPU": 1, "GPU": 1}, fault="it cannot start a worker")


def worker(name):
    return Node(name, name, {"CPU": 1, "GPU": 1}, {"torch": "1"})


class Scripted:
    """A survey and a clock. Each node joins at its time, in seconds."""

    is_remote = True

    def __init__(self, arrivals):
        self.arrivals, self.now, self.said = arrivals, 0, []

    def nodes(self, waits):
        up = [node for time, node in self.arrivals if time <= self.now]
        self.up = len(up) + (HEAD not in up)
        return up

    def free(self):
        return {}

    def sleep(self, seconds):
        self.now += 10
        assert self.now < 3600, "it would wait for ever"


@pytest.fixture
def watching(monkeypatch, tmp_path):
    def watch(*arrivals, promised=1, **wanted):
        cluster, dispatcher = Scripted(list(arrivals)), Dispatcher([])
        monkeypatch.setenv("HOME", str(tmp_path))
        monkeypatch.setenv("SLURM_NNODES", str(promised))
        monkeypatch.setattr(
            looking, "time", SimpleNamespace(monotonic=lambda: cluster.now, sleep=cluster.sleep)
        )
        dispatcher.roster = Roster(cluster.said.append, HEAD.libraries)
        dispatcher.roster.expect(["torch"], [])
        return Lookout(cluster, dispatcher, Resources(**wanted), lambda: None), cluster

    return watch


def test_a_bare_head_waits_past_a_broken_node_and_uses_those_that_join_later(watching):
    lookout, cluster = watching((30, BROKEN), (200, worker("a")), (900, worker("b")))
    assert lookout.first_placement().slots == 1
    cluster.now = 900
    lookout.tick()
    assert lookout.dispatcher.slots == 2
    assert [line.partition(":")[0] for line in cluster.said[:5]] == [
        "Nodes",
        "Waiting for nodes to join",
        "Node joined",
        "Node broken is avoided",
        "Waiting for nodes to join, for 0",
    ]


@pytest.mark.parametrize(("joins", "gpu"), [(100, 0.25), (1000, 0)])
def test_a_head_with_cores_waits_a_while_to_learn_whether_its_workers_have_gpus(watching, joins, gpu):
    lookout, cluster = watching((0, HEAD), (joins, worker("a")), promised=2)
    assert lookout.first_placement().gpu == gpu
    assert cluster.said[0] == "Nodes: head (2 cores); 1 more to join"


@pytest.mark.parametrize("promised", [1, 2])
def test_a_wait_ends_once_no_more_nodes_are_to_be_expected(watching, promised):
    lookout, _ = watching((0, HEAD), (50, worker("a")), promised=promised, gpu=2)
    with pytest.raises(StudyError, match="1 CPU and 2 GPU"):
        lookout.first_placement()


def test_a_head_without_gpus_neither_outvotes_a_gpu_worker_nor_is_waited_for(watching):
    lookout, _ = watching((0, HEAD), (0, worker("a")))
    assert lookout.first_placement().slots == 1
    assert not lookout.roster.judge_failure("run", ["a"], "FileNotFoundError: data.csv")
    assert not lookout.roster.excluded("run")


def test_a_run_of_several_workers_moves_only_where_it_fits(watching):
    for names, moves in [("abc", False), ("abcd", True)]:
        lookout, _ = watching(*((0, worker(name)) for name in names), workers=2)
        lookout.first_placement()
        assert bool(lookout.roster.judge_failure("run", ["a", "b"], "ImportError: absent")) == moves


def test_a_study_stops_only_if_its_good_nodes_never_sufficed(watching):
    with pytest.raises(StudyError, match="On broken, it cannot start"):
        watching((0, BROKEN), (0, worker("a")), workers=2)[0].first_placement()
    lookout, cluster = watching((0, BROKEN), (0, worker("a")))
    lookout.first_placement()
    cluster.arrivals.pop()
    cluster.now = 60
    lookout.tick()
    assert cluster.said[-2] == "Node left: a"
    assert cluster.said[-1].startswith("Waiting for nodes to join, for 0:01:00 now")
