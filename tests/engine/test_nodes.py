"""Bad nodes, full GPUs and granted resources, with real runs and no Ray. test_cluster.py has them on Ray."""

import os
from contextlib import closing
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from study.engine.dispatcher import Dispatcher
from study.engine.isolation.runner import Membership, Runner
from study.engine.missing_files import advice
from study.engine.placement import place
from study.engine.roster import Node, Roster
from study.engine.spreading import spreading_share
from study.engine.worker import run_here
from study.spec.schema import Resources
from study.store.events import Accesses, Finished, Outcome, Started
from study.store.records import Usage
from study.support import libraries, machine
from tests import support
from tests.support import inline, trace, write

GB = 1 << 30
NOTES_ITS_PLACE = """
import json, os

def fit(params, seed):
    node, share = os.environ["STUDY_NODE"], os.environ["STUDY_SHARE"]
    with open(os.environ["TRACE"], "a") as trace:
        trace.write(f"{node} {share}\\n")
    BODY
    return {"dev": {"accuracy": params["width"] / 100}}

if __name__ == "__main__":
    print(json.dumps(fit({"width": 8}, 0)))
"""


@pytest.fixture
def on_nodes(project, monkeypatch):
    """Trains a study whose jobs go to the first node that they may have, as Ray is free to do."""

    def train(body, *overrides, names="ab", gpu=0.0, versions=None, code=NOTES_ITS_PLACE):
        write("job.py", code.replace("BODY", body))
        said = []

        def carry(self, dispatcher, sessions, is_watched):
            dispatcher.slots, dispatcher.gpu, dispatcher.roster = 4, gpu, Roster(said.append)
            nodes = [Node(n, n, {}, libraries.installed() | (versions or {}).get(n, {})) for n in names]
            dispatcher.roster.update(nodes)
            workspace = replace(self._workspaces[sessions[0]], is_remote=True, environment={})
            with closing(Runner(workspace)) as runner:
                while job := dispatcher.next_job("job"):
                    member = Membership(node_id=next(n for n in names if n not in job.excluded))
                    monkeypatch.setenv("STUDY_NODE", member.node_id)
                    monkeypatch.setenv("STUDY_SHARE", f"{job.gpu:g}")
                    try:
                        for task in job.tasks:
                            run_here(
                                runner, job, task, lambda e: dispatcher.handle("job", [e]), set(), member
                            )
                    except OSError as error:
                        dispatcher.end_job("job", f"OSError: {error}")
                    else:
                        dispatcher.end_job("job")
            return []

        monkeypatch.setattr(support.InlineTraining, "_run", carry)
        return inline(*overrides).tables, said

    return train


def test_a_node_that_lacks_a_library_is_named_and_avoided(on_nodes):
    tables, said = on_nodes("node == 'a' and __import__('absent')")
    assert tables.runs[["status", "node"]].values.tolist() == [["done", "b"]] * 4
    assert trace() == ["a 0", *["b 0"] * 4]
    assert said[-1].startswith("Node a is avoided: ")
    assert said[-1].endswith("No module named 'absent'")


def test_a_node_that_fails_before_a_run_starts_is_avoided(on_nodes, monkeypatch):
    def received(job, task):
        if os.environ["STUDY_NODE"] == "a":
            raise OSError(28, "No space left on device")
        return task

    monkeypatch.setattr("study.engine.worker.received", received)
    tables, said = on_nodes("pass")
    assert tables.runs[["status", "node"]].values.tolist() == [["done", "b"]] * 4
    assert said[-1].startswith("Node a is avoided: ")


def test_a_run_that_was_told_to_leave_its_node_trains_again_though_the_node_is_cleared(on_nodes, monkeypatch):
    handle, stopped = Dispatcher.handle, []

    def with_a_changing_vote(dispatcher, name, events):
        if stopped or not isinstance(events[0], Started):
            return handle(dispatcher, name, events)
        dispatcher.roster.avoided = {"a": "outvoted"}
        stopped.extend(handle(dispatcher, name, events))
        dispatcher.roster.avoided = {}
        return handle(dispatcher, name, [Finished(stopped[0], Outcome(status="pruned"), Accesses())])

    monkeypatch.setattr(Dispatcher, "handle", with_a_changing_vote)
    assert on_nodes("pass")[0].runs["status"].tolist() == ["done"] * 4


@pytest.mark.parametrize(("fault", "attempts"), [("__import__('absent')", 6), ("1 / 0", 4)])
def test_a_variant_s_own_error_is_blamed_on_no_node(on_nodes, fault, attempts):
    tables, said = on_nodes(f"params['width'] == 8 and {fault}", names="abc")
    assert tables.runs["status"].tolist() == ["done", "done", "failed", "failed"]
    assert len(trace()) == attempts
    assert not any("avoided" in line for line in said)


def test_a_result_from_a_node_with_another_version_is_not_kept(on_nodes):
    tables, said = on_nodes(
        "import iniconfig", names="abc", versions={"a": {"iniconfig": "0.1", "ruff": "0"}}
    )
    assert set(tables.runs["node"]) == {"b"}
    assert trace() == ["a 0", *["b 0"] * 4]
    ours = libraries.installed()["iniconfig"]
    assert said == [f"Node a is avoided: it has iniconfig 0.1, and the study uses {ours}"]


CHECKPOINTS = """
import os

def fit(params, seed, context):
    BODY
    assert context.resume is None
    (context.checkpoint / "state").touch()
    yield {"dev": {"accuracy": 1}}
    assert os.environ["STUDY_NODE"] != "a", "No space left"  # a run that fails hands in its checkpoint
"""


def test_no_run_resumes_from_a_node_with_another_version(on_nodes):
    words = ["variants=null", "seeds=1", "resources.checkpoint_seconds=0"]
    other = {"a": {"iniconfig": "0.1"}}
    tables, _ = on_nodes("import iniconfig", *words, names="abc", versions=other, code=CHECKPOINTS)
    assert tables.runs[["node", "status"]].values.tolist() == [["b", "done"]]


@pytest.mark.parametrize(
    ("versions", "stored", "avoided"),
    [
        ("122", "", "a"),
        ("21", "", "a"),  # the driver has 1
        ("22", "", ""),
        ("122", "1", "bc"),
        ("22", "1", ""),  # those results train again
        ("1-", "", "b"),
        ("1--", "", ""),
    ],
)
def test_nodes_must_agree_on_what_runs_import(versions, stored, avoided):
    roster = Roster(lambda line: None, {"torch": "1"})
    roster.expect(["torch"], [Usage(libraries={"torch": stored})] if stored else [])
    found = [
        {"unused": name} | ({} if v == "-" else {"torch": v})
        for name, v in zip("abc", versions, strict=False)
    ]
    roster.update([Node(name, name, {}, each) for name, each in zip("abc", found, strict=False)])
    assert "".join(roster.avoided) == avoided


def test_later_nodes_do_not_outvote_the_version_that_runs_have_trained_with():
    roster, first = Roster(lambda line: None), Node("a", "a", {}, {"torch": "1"})
    roster.update([first])
    roster.judge_work(["a"], Accesses(libraries={"torch": ("1", "")}))
    roster.update([first, *(Node(name, name, {}, {"torch": "2"}) for name in "bc")])
    assert roster.usable == [first]


def test_a_file_that_only_the_driver_has_says_how_to_send_it(on_nodes):
    write("large/table.bin", "")
    name = "'large/table.bin' if params['width'] == 64 else 'large/nowhere'"
    missing = f"raise FileNotFoundError(2, 'No such file or directory', {name})"
    errors = on_nodes(missing, "seeds=1", names="a")[0].runs["error"]
    assert "was not sent to a. To send it, add `inputs: {data: large/table.bin}`" in errors[0]
    assert "inputs" not in errors[1]


@pytest.mark.parametrize(
    ("error", "is_advised"),
    [
        ("cat: data/table.bin: No such file or directory", True),
        ("FileNotFoundError: data/table.bin not found.", True),
        ("/bin/sh: 1: cannot open data/table.bin: No such file", True),
        ("/bin/sh: 1: trainer: not found", False),
        ("ValueError: data/table.bin is empty", False),
    ],
)
def test_the_missing_file_is_found_in_other_programs_words(tmp_path, error, is_advised):
    write(tmp_path / "data/table.bin", "")
    assert advice(error, "a", tmp_path).partition(" is on")[0] == ("; data/table.bin" if is_advised else "")


FULL = "raise RuntimeError('CUDA out of memory. Tried to allocate 2.00 GiB')"


BURIED = "print('torch.OutOfMemoryError', *range(40), sep='\\n', flush=True); os._exit(1)"
FUNCTION, COMMAND = "trainable: job.py:fit", "command: python job.py {flags} {seed}"


@pytest.mark.parametrize(
    ("code", "fault"), [(FUNCTION, FULL), (COMMAND, FULL), (FUNCTION, BURIED), (COMMAND, BURIED)]
)
def test_a_run_that_fills_a_shared_gpu_gets_a_whole_one_and_so_do_its_other_seeds(on_nodes, code, fault):
    write("study.yaml", f"{code}\nparams: {{width: 8}}\nmetric: accuracy\nseeds: 2")
    tables, _ = on_nodes(f"if share != '1': {fault}", gpu=0.25)
    assert tables.runs["status"].tolist() == ["done", "done"]
    assert trace() == ["a 0.25", "a 1", "a 1"]


def test_a_full_gpu_costs_no_trial_unless_the_run_had_it_alone(on_nodes):
    search = "search={space: {params.width: [1, 2, 3]}, trials: 3}"
    tables, _ = on_nodes(
        f"if share != '1' or params['width'] == 1: {FULL}", "variants=null", search, gpu=0.25
    )
    states = tables.trials.set_index("params.width")["state"]
    assert (len(states), states[2], states[3]) == (3, "complete", "complete")
    assert states[1] != "complete"


def start_runs(count, placement, nodes, on_gpus):
    """Adds their shares to each GPU's as Ray does, by the tightest fit. Each must find room at once."""
    for starting in range(count, 0, -1):
        held = [share for shares in on_gpus for share in shares]
        share = spreading_share(placement.gpu, placement, nodes, held, starting)
        fitting = [shares for shares in on_gpus if sum(shares) + share <= 1 + 1e-9]
        assert fitting or share == placement.gpu
        if not fitting:
            return False
        max(fitting, key=sum).append(share)
    return True


@given(st.integers(2, 8), st.integers(1, 40), st.integers(1, 40), st.sampled_from([0.5, 0.25, 0.125]))
def test_runs_take_every_gpu_before_they_share_one_and_all_fit(gpus, cores, runs, asked):
    nodes, on_gpus = [{"CPU": cores, "GPU": gpus}], [[] for _ in range(gpus)]
    placement = place(Resources(gpu=asked), nodes)
    runs = min(runs, placement.slots)
    assert start_runs(runs, placement, nodes, on_gpus)
    assert sum(map(bool, on_gpus)) == min(runs, gpus)


@given(st.lists(st.integers(0, 3), min_size=2, max_size=6), st.integers(1, 3), st.sampled_from([0.25, 0.3]))
def test_a_late_run_never_waits_for_more_than_it_asked_for(still_training, runs, asked):
    nodes, on_gpus = [{"CPU": 64, "GPU": len(still_training)}], [[asked] * count for count in still_training]
    start_runs(runs, place(Resources(gpu=asked), nodes), nodes, on_gpus)


@pytest.mark.parametrize(
    ("membership", "files", "variables", "cores", "gigabytes"),
    [
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, {}, 6, 64),
        (
            "0::/job/task",
            {"job/cpu.max": "250000 100000", "job/memory.max": 2 * GB, "job/task/memory.max": "max"},
            {},
            2,
            2,
        ),
        (
            "4:memory:/job\n1:cpu,cpuacct:/job",
            {
                "memory/job/memory.limit_in_bytes": 3 * GB,
                "cpu/job/cpu.cfs_quota_us": 50,
                "cpu/job/cpu.cfs_period_us": 100,
            },
            {},
            1,
            3,
        ),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100}, {"MEM_PER_NODE": "0"}, 6, 64),
        ("", {}, {"CPUS_ON_NODE": "4", "MEM_PER_CPU": "2048"}, 4, 8),
        ("", {}, {"CPUS_ON_NODE": "32", "MEM_PER_NODE": "5120"}, 6, 5),
    ],
)
def test_the_tightest_grant_counts(tmp_path, monkeypatch, membership, files, variables, cores, gigabytes):
    for name, content in files.items():
        write(tmp_path / name, f"{content}\n")
    for name in ("CPUS_ON_NODE", "MEM_PER_CPU", "MEM_PER_NODE"):
        monkeypatch.setenv(f"SLURM_{name}", variables.get(name, ""))
    monkeypatch.setattr(machine, "MEMBERSHIP", write(tmp_path / "membership", membership))
    monkeypatch.setattr(machine, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(machine, "total_memory", lambda: 64 * GB)
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: range(6))
    assert (machine.cores(), machine.memory()) == (cores, gigabytes * GB)
