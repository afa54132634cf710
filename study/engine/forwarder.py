"""Stands between Ray Tune and one of its logger callbacks."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ray import tune
from ray.tune.logger import LoggerCallback

from study.support.masking import masked_text

SCORE = re.compile(r"(train|dev|test|best)_.*")  # the rest of a result is Tune's bookkeeping


@dataclass(eq=False)
class LoggedRun:
    """What loggers use of a Tune trial, with a folder that lasts."""

    trial_id: str
    config: dict[str, Any]
    local_path: str
    has_failed: bool = True  # until it says otherwise, which a run that dies never does

    @property
    def evaluated_params(self) -> dict[str, Any]:
        return self.config

    def init_local_path(self) -> None:
        Path(self.local_path).mkdir(parents=True, exist_ok=True)

    def __str__(self) -> str:
        return self.config["run"]


class Forwarder(tune.Callback):
    """The logger hears of one study's runs, and its faults cost none of them."""

    def __init__(self, logger: LoggerCallback, tracker: str, study: str, folder: Path) -> None:
        self.logger, self.tracker, self.study, self.folder = logger, tracker, study, folder
        self._runs: dict[str, LoggedRun] = {}
        self._is_broken = False

    def on_trial_start(self, trial: Any, **_: Any) -> None:
        if trial.config["study"] != self.study or self._is_broken:
            return
        folder = self.folder
        if self.tracker == "tensorboard":  # it names a run by its folder
            folder /= re.sub(r"[^\w=+.-]+", "-", trial.config["run"])[-60:] + f"-{trial.trial_id}"
        config = {_plain(name): value for name, value in trial.config.items()}
        self._runs[trial.trial_id] = run = LoggedRun(trial.trial_id, config, str(folder))
        with self._given_up_on_error():
            if self.tracker == "wandb":  # its logging process starts there
                run.init_local_path()
            self.logger.log_trial_start(run)

    def on_trial_result(self, iteration: int, trial: Any, result: dict[str, Any], **_: Any) -> None:
        if run := self._runs.get(trial.trial_id):
            run.has_failed = result.get("status", "failed") == "failed"
            scores = {
                _plain(name): value
                for name, value in result.items()
                if SCORE.fullmatch(name) and value is not None
            }
            scores["training_iteration"] = int(result["training_iteration"])
            with self._given_up_on_error():
                self.logger.log_trial_result(iteration, run, scores)

    def on_trial_complete(self, trial: Any, **_: Any) -> None:
        self._end(trial.trial_id)

    def on_trial_error(self, trial: Any, **_: Any) -> None:
        self._end(trial.trial_id)

    def on_experiment_end(self, **_: Any) -> None:
        """After an interrupt some runs are still open, and W&B's logger would wait half an hour for them."""
        for trial_id in list(self._runs):
            self._end(trial_id)
        if not self._is_broken:
            with self._given_up_on_error():
                self.logger.on_experiment_end(trials=[])

    def _end(self, trial_id: str) -> None:
        if run := self._runs.pop(trial_id, None):
            with self._given_up_on_error():
                self.logger.log_trial_end(run, failed=run.has_failed)

    @contextmanager
    def _given_up_on_error(self) -> Iterator[None]:
        """A client has retried for minutes by the time it raises, and the workers have waited as long."""
        try:
            yield
        except Exception as error:
            self._is_broken, self._runs = True, {}
            logging.getLogger("study").warning(
                "The study goes on without %s: %s", self.tracker, masked_text(str(error))
            )


def _plain(name: str) -> str:
    """MLflow refuses names such as recall@5."""
    return re.sub(r"[^\w ./-]", "_", name)
