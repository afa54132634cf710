"""Made-up studies, with real statistics over random scores."""

import json

import numpy as np

from study.stats import VariantScores, gain_rows
from study.store.manifest import Dimension, Manifest, SearchSummary
from study.store.tables import COLUMNS, Tables, frame

MEMORY = {"MMN": 0, "MMN-Mr": -0.004, "MMN-Mc": 0.012, "MMN-Md": 0.05, "MMN-M": -0.07}
SPACE = {
    "model.hops": Dimension(kind="int", values=[1, 5]),
    "train.lr": Dimension(kind="log", values=[1e-4, 1e-1]),
    "train.dropout": Dimension(kind="float", values=[0, 0.6]),
    "train.optimizer": Dimension(kind="choice", values=["adam", "rmsprop"]),
}


def made_up(
    effects=MEMORY,
    groups=("printed", "plus"),
    metrics=("map", "mrr", "p_at_1"),
    seeds=5,
    questions=243,
    epochs=5,
    trials=0,
    lost=None,
    zoo=True,
    scale=1,
    mode="max",
    text="where did the heron leave the lantern",
    **manifest,
):
    """`effects` gives each variant's true gain, and `lost` the status of some (variant, seed) pairs."""
    rng, lost, metric = np.random.default_rng(0), lost or {}, metrics[0]
    variants = manifest.pop(
        "variants", {name: {"model.refine": f"way-{i}"} if i else {} for i, name in enumerate(effects)}
    )
    rows, searches = {table: [] for table in COLUMNS}, []
    for level, group in enumerate(groups):
        difficulty, arms = (
            rng.normal(0.55 + 0.1 * (level % 3), 0.2, questions),
            {name: [] for name in metrics},
        )
        for variant, effect in effects.items():
            labels, scores = {"group": group, "variant": variant}, {name: {} for name in metrics}
            truth, cost = difficulty + effect + rng.normal(0, 0.05, questions), rng.uniform(8, 40)
            for seed in range(seeds):
                run_id, status = (
                    f"{group}/{json.dumps(variants[variant])}/{seed}",
                    lost.get((variant, seed), "done"),
                )
                if status == "pending":
                    continue
                run = {
                    "run_id": run_id,
                    **labels,
                    "seed": seed,
                    "status": status,
                    "seconds": cost + rng.random(),
                }
                run |= {
                    "parameters": 48210 if zoo else None,
                    "model.refine": "both",
                    "train.optimizer": "adam",
                }
                rows["runs"].append(run | variants[variant])
                if status != "done":
                    rows["runs"][-1]["error"] = f'Traceback:\n  File "fit.py", line 3\nValueError: {text}'
                    continue
                values = truth + rng.normal(0, 0.004) + rng.normal(0, 0.08, questions)
                for shift, name in enumerate(metrics):
                    own = scale * (values - 0.03 * shift)
                    scores[name][seed] = own if zoo else own.mean()
                    rows["runs"][-1] |= {f"test_{name}": own.mean(), f"dev_{name}": own.mean()}
                    if zoo:
                        rows["examples"] += [
                            {"run_id": run_id, "example": i, "metric": name, "value": v}
                            for i, v in enumerate(own)
                        ]
                for epoch in range(1, epochs + 1):
                    dev = scale * (values.mean() - 0.1 / epoch + rng.normal(0, 0.004))
                    loss = 1 / epoch - effect + 0.1 + rng.normal(0, 0.01)
                    rows["epochs"].append(
                        {"run_id": run_id, "epoch": epoch, "train_loss": loss, f"dev_{metric}": dev}
                    )
            for name in metrics:
                arms[name].append(VariantScores(variant, scores[name], planned=seeds))
            if zoo and scores[metric]:
                rows["cases"].append({"run_id": run_id, **labels, "case": json.dumps(case(rng, text))})
            if trials:
                searches.append(search(rng, labels, trials, rows["trials"]))
        for name in metrics:
            references = [
                VariantScores(label, {0: difficulty - gap}, True)
                for label, gap in (("random order", 0.2), ("BM25", 0.03))
            ]
            for row in gain_rows(arms[name] + references * zoo, mode, manifest.get("margin")):
                statuses = [status for (variant, _), status in lost.items() if variant == row["variant"]]
                rows["gains"].append(
                    row
                    | {"group": group, "metric": name}
                    | {s: statuses.count(s) for s in ("failed", "diverged")}
                )
        if zoo:
            rows["questions"] += [
                {"group": group, "example": i, "id": f"{text} {i}", "text": f"{text} on day {i}?"}
                for i in range(questions)
            ]
    defaults = {
        "name": "memory",
        "description": "Which parts of the memory matter?",
        "metric": metric,
        "modes": dict.fromkeys(metrics, mode),
        "split": "test",
        "groups": list(groups),
        "variants": variants,
        "seeds": list(range(seeds)),
        "planned": len(groups) * len(effects) * seeds,
        "finished": "pending" not in lost.values(),
        "searches": searches,
        "command": "python -m study.run memory.yaml",
        "spec": "name: memory\nseeds: 5\n",
        "versions": {"python": "3.12.1", "torch": "2.13.0"},
        "commit": "0123abc",
        "hardware": "2 CPU cores",
        "fingerprints": {"data": ["00ff00ff00ff00ff00ff"]},
        "written": "2025-01-02T03:04:05Z",
    }
    return Tables(
        Manifest(**defaults | manifest), **{table: frame(table, own) for table, own in rows.items()}
    )


def case(rng, text):
    words = text.split()
    return {
        "question": f"{text}?",
        "candidates": [{"text": f"{text}, guess {i}", "label": i == 2} for i in range(9)],
        "scores": rng.normal(size=(4, 9)).tolist(),
        "question_neighbours": [f"{text} again?"] * 4,
        "answer_neighbours": [f"{text}, once more"] * 4,
        "question_tokens": words,
        "answer_tokens": words * 4,
        "similarity": np.tanh(rng.normal(size=(len(words), 4 * len(words)))).tolist(),
        "memory": rng.random((len(words), 4 * len(words))).tolist(),
    }


def search(rng, labels, budget, rows):
    trials = []
    for number in range(budget):
        settings = {
            "model.hops": 5 if number == 3 else int(rng.integers(1, 6)),
            "train.lr": 0.003 if number == 3 else 10 ** rng.uniform(-4, -1),
            "train.dropout": 0.3 if number == 3 else rng.uniform(0, 0.6),
            "train.optimizer": ["adam", "rmsprop"][number % 2],
        }
        value = (
            0.75
            if number == 3
            else 0.72 - 0.05 * abs(np.log10(settings["train.lr"]) + 2.5) + rng.normal(0, 0.005)
        )
        trials.append(settings)
        rows.append(
            {
                **labels,
                "number": number,
                "state": "pruned" if value < 0.67 else "complete",
                "value": value,
                **settings,
            }
        )
    importance = dict(zip(SPACE, rng.dirichlet([2, 9, 1, 1]), strict=True))
    return SearchSummary(
        **labels, budget=budget, shared=False, winner=3, best=trials[3], space=SPACE, importance=importance
    )
