"""Metrics that are no mean over examples, from a run's predictions."""

import numpy as np
import pytest

from benchmarks import questions as simulated
from tests.support import inline, write

RANKER = """
import numpy as np

def auc(labels, scores):
    return (scores[labels == 1][:, None] > scores[labels == 0]).mean()

def result(params, seed, epoch):
    labels, ids = np.arange(150) % 2, np.random.default_rng(seed).permutation(150)
    scores = np.random.default_rng(0).normal(size=150) + labels * params["skill"] / epoch
    split = {"predictions": scores[ids].tolist(), "labels": labels[ids].tolist(), "ids": ids.tolist()}
    return {"dev": split, "test": split}

def fit(params, seed):
    return [result(params, seed, epoch) for epoch in (2, 1, 3)]

if __name__ == "__main__":
    import json, sys
    for each in fit({"skill": float(sys.argv[1])}, int(sys.argv[2])):
        print(json.dumps(each | {"info": {"latency": 7}}))
"""
SCORED = "params: {skill: 1}\nmetric: auc\nscoring: {auc: 'ranker.py:auc'}\nseeds: 2\n"


@pytest.fixture(autouse=True)
def ranker(project):
    write("ranker.py", RANKER)


@pytest.mark.parametrize("code", ["trainable: ranker.py:fit", "command: python ranker.py {skill} {seed}"])
def test_a_scoring_function_picks_the_epoch_and_counts_the_test_set(code):
    write("study.yaml", f"{code}\n{SCORED}variants: {{full: {{}}, weak: {{params.skill: 0.2}}}}")
    tables = inline().tables
    labels = np.arange(150) % 2
    expected = simulated.auc(labels == 1, np.random.default_rng(0).normal(size=150) + labels)
    assert tables.runs.test_auc[:2].tolist() == pytest.approx([expected, expected])
    assert set(tables.runs.best_epoch) == {2}
    weak = tables.gains.iloc[1]
    assert (len(tables.gains), weak.verdict, weak.caveat) == (2, "worse", "")
    assert weak.example_variance > 0
    assert ("info_latency" in tables.runs) == ("command" in code)


def test_a_scoring_function_is_part_of_a_run():
    write("metrics.py", "def hits(labels, texts): return sum(map(str.__eq__, labels, texts))")
    write(
        "words.py",
        "def fit(params, seed): return {'dev': {'predictions': list('abc'), 'labels': list('abd')}}",
    )
    write("study.yaml", "trainable: words.py:fit\nmetric: hits\nscoring: {hits: 'metrics.py:hits'}\nseeds: 1")
    assert inline().tables.runs.dev_hits[0] == 2
    write(
        "metrics.py", "def hits(labels, texts): return 1 / (len(texts) - 2)"
    )  # it cannot leave an example out
    tables = inline().tables
    assert (tables.runs.dev_hits[0], len(tables.examples)) == (1, 0)
    assert (
        "scoring.hits must return one number" in inline("scoring.hits=operator:concat").tables.runs.error[0]
    )


def test_a_scored_best_epoch_survives_a_checkpoint():
    resuming = """
        import os, time
        from ranker import result

        def fit(params, seed, context):
            if not context.resume:
                (context.checkpoint / "state").write_text("1")
                yield result(params, seed, 1)
                time.sleep(0.3)  # for the checkpoint to be taken
                os.kill(os.getpid(), 9)
            yield result(params, seed, 2)
        """
    write("resuming.py", resuming)
    write("study.yaml", f"trainable: ranker.py:fit\n{SCORED}resources: {{checkpoint_seconds: 0}}")
    calm, resumed = (inline("seeds=1", f"trainable={name}.py:fit").tables for name in ("ranker", "resuming"))
    assert (resumed.runs.best_epoch[0], len(resumed.epochs)) == (1, 2)
    assert resumed.examples.value.tolist() == calm.examples.value.tolist() != []


def test_the_planner_sees_the_examples_of_runs_that_have_just_trained():
    """Or it would add seeds by another test than the tables', and again by that one when it resumes."""
    write("study.yaml", f"trainable: ranker.py:fit\n{SCORED}")
    session = inline()
    examples = session.cache.examples(session.records, "test")
    assert [len(examples[record.id]["auc"]) for record in session.records] == [100, 100]
