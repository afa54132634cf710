"""`log_to`: Ray Tune's own callbacks for TensorBoard, MLflow and Weights & Biases."""

import os
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from study.engine.cluster import environment
from study.errors import StudyError

LIBRARIES = {"tensorboard": "tensorboardX", "mlflow": "mlflow", "wandb": "wandb"}


def check_installed(trackers: Sequence[str]) -> None:
    for name in trackers:
        if not find_spec(LIBRARIES[name]):
            raise StudyError(f"log_to: {name} is not installed; pip install {LIBRARIES[name]}")


def callback(tracker: str, study: str, folder: Path) -> Any:
    """Ray must be up. A tracker's files go in `folder`, as Tune's own folders do not outlast the study."""
    from study.engine.forwarder import Forwarder

    try:
        logger = {"tensorboard": _tensorboard, "mlflow": _mlflow, "wandb": _wandb}[tracker](study, folder)
    except Exception as error:
        raise StudyError(f"log_to: cannot use {tracker}: {error}") from error
    return Forwarder(logger, tracker, study, folder / tracker)


def _tensorboard(study: str, folder: Path) -> Any:
    from ray.tune.logger import TBXLoggerCallback

    return TBXLoggerCallback()


def _mlflow(study: str, folder: Path) -> Any:
    import mlflow
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    address = mlflow.get_tracking_uri()
    logger = MLflowLoggerCallback(address, experiment_name=os.environ.get("MLFLOW_EXPERIMENT_NAME", study))
    with environment({"MLFLOW_TRACKING_URI": address}):  # MLflow sets it, and later runs would inherit it
        logger.setup()
    return logger


def _wandb(study: str, folder: Path) -> Any:
    from ray.air.integrations.wandb import WandbLoggerCallback

    # On a cluster the logging process does not inherit these, and would send the scores to the wrong place.
    chosen = {name: os.environ.get(f"WANDB_{name.upper()}") for name in ("mode", "entity", "base_url")}
    logger = WandbLoggerCallback(
        project=os.environ.get("WANDB_PROJECT", study),
        group=os.environ.get("WANDB_RUN_GROUP", study),
        dir=str(folder),
        settings={name: value for name, value in chosen.items() if value},
    )
    logger.setup()
    return logger
