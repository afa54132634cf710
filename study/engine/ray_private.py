"""Every use of Ray that its documentation does not promise. Check each before allowing another version of Ray."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

# Only the head has this resource. A trial that merely drives a trainer stays there, as it is never reclaimed.
HEAD_ONLY = {"node:__internal_head__": 0.0001}
# Read by Ray's C++ side. It would start a worker for each core, and none could serve us: they lack our variables.
NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
# Ray would lower its workers' priority so far that any other busy program starves them.
EQUAL_PRIORITY = {"RAY_worker_niceness": "0"}


def was_started_here() -> bool:
    """`ray start` leaves its address in this file, and `ray stop` removes it."""
    temporary = os.environ.get("RAY_TMPDIR") or os.environ.get("TMPDIR") or "/tmp"
    return Path(temporary, "ray/ray_current_cluster").exists()


def uploaded_folder(path: Path) -> Path | None:
    """The copy of `ray job submit --working-dir` that holds a path. Ray deletes it some time after the job."""
    kept_in = ("runtime_resources", "working_dir_files")
    return next((each for each in [path, *path.parents] if each.parts[-3:-1] == kept_in), None)


def stay_on_loopback() -> None:
    """Ray reads RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER once, at import, which the user's script may have done already."""
    from ray._private import ray_constants

    ray_constants.ENABLE_RAY_CLUSTER = False


@contextmanager
def quiet_about_dead_workers() -> Iterator[None]:
    """With log_to_driver=False, Ray still prints a paragraph for each. The run's record has the cause."""
    from ray._private import worker

    worker._worker_logs_enabled = False
    try:
        yield
    finally:
        worker._worker_logs_enabled = True


@contextmanager
def losses_end_one_trial() -> Iterator[None]:
    """Tune ends the whole experiment when Ray's memory monitor kills an actor, or a result is lost with its node."""
    from ray.air.execution._internal.actor_manager import RayActorManager
    from ray.exceptions import ObjectLostError, OutOfMemoryError, RayActorError
    from ray.tune.experiment import Trial

    losses = (OutOfMemoryError, ObjectLostError)
    handle_failure, fetch_details = RayActorManager._actor_task_failed, Trial._get_default_result_or_future

    def as_a_death(manager: Any, tracked_actor_task: Any, exception: Exception) -> None:
        if isinstance(exception, losses):
            exception = RayActorError(error_msg=str(exception).partition("\n")[0])
        handle_failure(manager, tracked_actor_task, exception)

    def details_if_any(trial: Any) -> Any:
        """Tune asks a new actor for its address, and reads the answer later."""
        try:
            return fetch_details(trial)
        except losses:
            trial._default_result_or_future = None
            return None

    RayActorManager._actor_task_failed, Trial._get_default_result_or_future = as_a_death, details_if_any
    try:
        yield
    finally:
        RayActorManager._actor_task_failed, Trial._get_default_result_or_future = (
            handle_failure,
            fetch_details,
        )


def first_pending_trial(tune_controller: Any) -> Any:
    """Tune's own scheduler looks through every trial there has been, at each of its steps."""
    return next((trial for trial in tune_controller.get_live_trials() if trial.status == "PENDING"), None)
