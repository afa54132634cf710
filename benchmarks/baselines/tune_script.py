"""A tuned ablation as a script on Ray Tune: `tune_script SPEC`, where the spec is JSON.

Each variant is searched `search.repeats` times by Optuna and ASHA on reused actors; then all winners train on
the seeds together.
It borrows our data preparation and training loop, and scores no test set, keeps no weights and writes no
report, all of which counts in its favour.
"""

import json
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.baselines.plain_ray import plain_ray
from benchmarks.tasks import prepared
from study.protocol import Settings
from study.qa.trainable import qa

SEARCH_SEED = 1000
SCORES = "scores.json"  # each variant's mean dev MAP


def train(config: Settings, base: Settings) -> None:
    from ray import tune

    values, best = dict(config.get("winner", config)), 0.0
    seed = values.pop("seed")
    values.pop("variant", None)
    with tempfile.TemporaryDirectory() as folder:
        settings, context = prepared(Path(folder), base, values)
        for result in qa.fit(settings, seed, context):
            best = max(best, statistics.fmean(result["dev"]["map"]))
            tune.report({"map": best})


def main(spec: dict[str, Any]) -> None:
    base = {key: value for key, value in spec.items() if key not in ("variants", "seeds", "search", "split")}
    starts = {name: prepared(Path(), base, values)[0] for name, values in spec["variants"].items()}
    with plain_ray(loggers=False):
        from ray import tune
        from ray.tune.schedulers import ASHAScheduler
        from ray.tune.search.optuna import OptunaSearch

        def fit(space: Settings, **options: Any) -> Any:
            results = tune.Tuner(
                tune.with_parameters(train, base=base),
                param_space=space,
                tune_config=tune.TuneConfig(metric="map", mode="max", reuse_actors=True, **options),
                run_config=tune.RunConfig(storage_path=str(Path("ray").resolve()), verbose=0),
            ).fit()
            if results.errors:
                raise results.errors[0]
            return results

        kinds = {"int": lambda a, b: tune.randint(a, b + 1), "float": tune.uniform, "log": tune.loguniform}
        winners, repeats = {}, spec["search"].get("repeats", 1)
        for name, values in spec["variants"].items():
            space = {
                key: kinds[kind](*ends)
                for key, bounds in spec["search"]["space"].items()
                for kind, ends in bounds.items()
                if key in starts[name] and key not in values
            }
            for repeat in range(repeats):
                own = {key: starts[name][key] for key in space}
                results = fit(
                    space | values | {"seed": SEARCH_SEED + repeat},
                    num_samples=spec["search"]["trials"] // repeats,
                    search_alg=OptunaSearch(points_to_evaluate=None if repeat else [own], seed=repeat),
                    scheduler=ASHAScheduler(max_t=base["train.epochs"], reduction_factor=3),
                )
                winners[name, repeat] = results.get_best_result().config
        runs = [
            winners[name, seed % repeats] | {"seed": seed, "variant": name}
            for name in spec["variants"]
            for seed in range(spec["seeds"])
        ]
        finals = fit({"winner": tune.grid_search(runs)})
        scores = {
            name: statistics.fmean(
                run.metrics["map"] for run in finals if run.config["winner"]["variant"] == name
            )
            for name in spec["variants"]
        }
    Path(SCORES).write_text(json.dumps(scores))


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_text()))
