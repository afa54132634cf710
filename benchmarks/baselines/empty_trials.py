"""Trials that do nothing, on Ray Tune: `empty_trials default|reused COUNT`."""

import sys
from pathlib import Path

from benchmarks.baselines.plain_ray import plain_ray


def main(reused: bool, count: int) -> None:
    with plain_ray(loggers=not reused):
        from ray import tune

        results = tune.Tuner(
            lambda config: {"score": 0.0},
            tune_config=tune.TuneConfig(num_samples=count, reuse_actors=reused),
            run_config=tune.RunConfig(storage_path=str(Path("ray").resolve()), verbose=0 if reused else None),
        ).fit()
        if results.errors:
            raise results.errors[0]


if __name__ == "__main__":
    main(sys.argv[1] == "reused", int(sys.argv[2]))
