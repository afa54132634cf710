"""A search of a tuning table by Optuna's default sampler, as a script would run it."""

import optuna

from benchmarks.tuning_tables import Cell, Table

optuna.logging.set_verbosity(optuna.logging.ERROR)


def winner(table: Table, trials: int, seed: int) -> Cell:
    def objective(trial: optuna.Trial) -> float:
        cell = tuple(
            trial.suggest_int(str(axis), 0, size - 1)
            if table.is_ordered
            else trial.suggest_categorical(str(axis), range(size))
            for axis, size in enumerate(table.means.shape)
        )
        return table.score(cell, f"{seed} {cell}")

    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(objective, trials)
    return tuple(study.best_params[str(axis)] for axis in range(len(table.own)))
