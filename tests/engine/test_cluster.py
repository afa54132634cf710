"""Joining a cluster of real Ray nodes, and Ray Train across them."""

import json
import random
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

import study
from study.engine.cluster import LOOPBACK
from study.trainables.snapshot import COPIED_BYTES
from tests.support import ROOT, assert_undisturbed, command, inline, started, stored, wait_for, write

pytestmark = pytest.mark.usefixtures("project")


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    disks = tmp_path_factory.mktemp("nodes")
    script = [sys.executable, str(Path(__file__).with_name("two_nodes.py")), str(disks)]
    with subprocess.Popen(
        script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, cwd=disks
    ) as process:
        address, token = process.stdout.readline().split()

        def replace_node(name, is_gone=False, **settings):
            print(json.dumps([name, None if is_gone else settings]), file=process.stdin, flush=True)
            assert process.stdout.readline() == "replaced\n"

        variables = LOOPBACK | {"RAY_AUTH_TOKEN": token, "RAY_ADDRESS": address}
        yield SimpleNamespace(variables=variables, disks=disks, replace_node=replace_node)


def test_code_and_inputs_reach_each_node_once_and_gpus_are_shared(cluster, project):
    write("data/score.txt", "0.25")
    with Path("data/large").open("wb") as large:
        large.truncate(COPIED_BYTES + 1)
    write("helpers/reading.py", "def read(path):\n    return float(open(path).read())")
    write(
        "job.py",
        """
        import os, time
        from helpers.reading import read

        def fit(params, seed, context):
            time.sleep(1)
            assert os.path.realpath(context.inputs["data"] / "large").startswith(os.environ["STUDY_CACHE"])
            assert os.environ["FLAVOUR"] == "the driver's"
            (context.artifacts / "model").write_text("weights")
            gpus = len(os.environ["CUDA_VISIBLE_DEVICES"])
            return {"dev": {"accuracy": read("data/score.txt"), "gpus": gpus}}
        """,
    )
    done = command(
        "study.yaml",
        "inputs=[data]",
        "seeds=8",
        "resources.cpu=0.5",
        FLAVOUR="the driver's",
        **cluster.variables,
    )
    assert done.returncode == 0, done.output
    assert done.stdout.startswith("Nodes: a (1 core, 1 GPU), b (1 core, 1 GPU)\n")
    runs = study.load("results/study").runs
    assert (set(runs["dev_accuracy"]), set(runs["node"]), set(runs["dev_gpus"])) == (
        {0.25},
        {"a", "b"},
        {1},
    )
    assert done.output.count("Runs hold a GPU that torch cannot use") == 1
    assert [len(list(cluster.disks.glob(f"{node}/shipped/*/"))) for node in "ab"] == [
        2,
        2,
    ]  # the project, and its large input
    assert len(list(Path("results/.store/results").glob("*/*.zip"))) == 16


def test_a_request_that_no_node_meets_fails_at_once(cluster):
    done = command("study.yaml", "resources.workers=3", **cluster.variables)
    assert done.returncode == 2
    assert "asked 3 × (1 CPU and 1 GPU) for each run / available" in done.output


def test_a_removed_node_loses_nothing(cluster):
    words = ["study.yaml", "seeds=8", "params.sleep=0.2"]
    with started(*words, "resources.gpu=0", **cluster.variables) as driver:
        wait_for(lambda: len(stored()) >= 3)
        before = stored()
        cluster.replace_node("b")
        output = driver.communicate(timeout=200)[0]
    assert driver.returncode == 0, output
    assert before.items() <= stored().items()
    assert_undisturbed(*words)


@pytest.mark.slow
def test_the_zoo_trains_across_nodes_as_it_does_alone_and_recovers_from_a_checkpoint(cluster):
    write(
        "zoo.yaml",
        f"extends: {ROOT}/ablations/demo.yaml\nvariants: {{MMN: {{}}}}\nseeds: 2\ntrain: {{epochs: 4, dropout: 0}}",
    )
    with started("zoo.yaml", "resources={workers: 2, checkpoint_seconds: 0}", **cluster.variables) as driver:
        wait_for(
            lambda: list(Path("results/.store/unfinished").glob("*.json")) or driver.poll() is not None, 200
        )
        cluster.replace_node("a")
        output = driver.communicate(timeout=300)[0]
    assert driver.returncode == 0, output
    across, alone = study.load("results/zoo"), inline("storage=alone", spec="zoo.yaml").tables
    assert across.runs["workers"].tolist() == [2, 2]
    assert across.epochs["train_loss"].tolist() == pytest.approx(
        alone.epochs["train_loss"].tolist(), rel=0.02
    )
    assert across.runs["test_map"].tolist() == pytest.approx(alone.runs["test_map"].tolist(), abs=0.01)
    assert len(across.examples) == len(alone.examples)
    assert not list(Path("results/.store/unfinished").iterdir())


def test_each_run_in_a_trainer_has_its_own_process_and_one_rank_s_error_fails_one_run(cluster):
    write(
        "job.py",
        """
        import os, torch

        def fit(params, seed, context):
            assert (seed, context.rank) != (2, 1), "rank one objects"
            total = torch.tensor(context.rank + 1.0)
            torch.distributed.all_reduce(total)
            return {"dev": {"accuracy": total, "process": os.getpid()}}
        """,
    )
    done = command(
        "study.yaml", "variants=null", "seeds=4", "resources={workers: 2, gpu: 0}", **cluster.variables
    )
    runs = study.load("results/study").runs
    assert runs["status"].tolist() == ["done", "done", "failed", "done"], done.output
    assert "rank one objects" in runs["error"][2]
    assert runs["dev_accuracy"].dropna().tolist() == [3, 3, 3]
    assert runs["dev_process"].dropna().nunique() == 3


@pytest.mark.slow
def test_a_trainer_that_cannot_reach_the_storage_streams_its_checkpoints_when_due(cluster, server):
    """The nodes were started with no S3 endpoint or keys."""
    write(
        "job.py",
        """
        import os, random, time

        def fit(params, seed, context):
            weights = random.Random(0).randbytes(9_000_000)
            if context.resume:
                assert (context.resume / "weights").read_bytes() == weights
                (context.artifacts / "weights").write_bytes(weights)
                yield {"dev": {"accuracy": int((context.resume / "epoch").read_text())}}
                return
            (context.checkpoint / "weights").write_bytes(weights)
            time.sleep(2)
            for epoch in (1, 2):  # the second is too early for another checkpoint
                (context.checkpoint / "epoch").write_text(str(epoch))
                yield {"dev": {"accuracy": 0}}
            time.sleep(600) if context.rank else os._exit(1)
        """,
    )
    words = ["variants=null", "seeds=1", "resources={workers: 2, gpu: 0, checkpoint_seconds: 2}"]
    done = command("study.yaml", *words, "storage=s3://bucket/results", **cluster.variables)
    assert done.returncode == 0, done.output
    assert done.output.count("pass through the driver") == 1
    tables = study.load("s3://bucket/results/study")
    assert tables.epochs["dev_accuracy"].tolist() == [0, 1]
    weights = study.artifacts("s3://bucket/results/study", tables.runs["run_id"][0]) / "weights"
    assert weights.read_bytes() == random.Random(0).randbytes(9_000_000)
    assert "Contents" not in server.client.list_objects_v2(
        Bucket="bucket", Prefix="results/.store/unfinished"
    )


ON_GPUS = """
import os, pathlib, time

def fit(params, seed):
    'It ends once four runs have held their GPUs at the same time. The last one fills its GPU, once.'
    seats = pathlib.Path(os.environ["TRACE"]).parent
    is_first_attempt = not (seats / f"seat {seed}").exists()
    (seats / f"seat {seed}").touch()
    while len(list(seats.glob("seat *"))) < 4:
        time.sleep(0.05)
    assert not (seed == 3 and is_first_attempt), "CUDA out of memory"
    return {"dev": {"accuracy": int(os.environ["CUDA_VISIBLE_DEVICES"])}}
"""


def test_a_study_waits_for_its_workers_avoids_a_broken_one_and_spreads_over_the_gpus(cluster):
    """It comes last, as it leaves other nodes behind."""
    write("job.py", ON_GPUS)
    broken = write(cluster.disks / "broken/fsspec.py", "raise ImportError('half installed')").parent
    for name in "ab":
        cluster.replace_node(name, is_gone=True)
    words = ["study.yaml", "variants=null", "seeds=4", "resources.cpu=0.1"]
    with started(*words, SLURM_NNODES="3", **cluster.variables) as driver:
        assert driver.stdout.readline() == "Nodes: none with cores yet; 2 more to join\n"
        assert driver.stdout.readline().startswith("Waiting for nodes to join")
        cluster.replace_node("a", gpus=4, PYTHONPATH=str(broken))
        cluster.replace_node("b", gpus=3)
        output = driver.communicate(timeout=200)[0]
    assert driver.returncode == 0, output
    assert "is avoided: it cannot start a worker" in output
    assert "half installed" in output
    runs = study.load("results/study").runs
    assert (set(runs["node"]), set(runs["dev_accuracy"])) == ({"b"}, {0, 1, 2})
    assert sum("gets one to itself" in log.read_text() for log in Path("results/study/logs").iterdir()) == 1
