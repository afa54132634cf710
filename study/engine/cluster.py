"""Starting or joining Ray, and what its nodes can hold."""

import json
import logging
import math
import os
import secrets
import shutil
import site
import socket
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unittest.mock import Mock, patch

from study.errors import StudyError
from study.spec.schema import Resources
from study.support.files import build_once, cache_folder
from study.support.gc_pause import uncollected
from study.support.imports import imported_meanwhile
from study.trainables.sources import PACKAGE

LAUNCH_FILE = "ray_bootstrap_config.yaml"  # `ray up` leaves its settings on the head, as JSON
GPU_SHARE = 0.25
MOST_SLOTS = 1024
AUTOSCALED_SLOTS = 8
# Left alone, a local Ray listens on the machine's routable address and reports its use.
LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}
# Ray would start one for each core, and none could serve us: they lack our variables.
NO_SPARE_WORKERS = {"RAY_enable_worker_prestart": "0", "RAY_prestart_worker_first_driver": "0"}
# Ray would lower its workers' priority so far that any other busy program starves them.
EQUAL_PRIORITY = {"RAY_worker_niceness": "0"}
FOR_WORKERS = {
    "RAY_CHDIR_TO_TRIAL_DIR": "0",
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.1",
    "RAY_TRAIN_ENABLE_PRINT_PATCH": "0",
    "RAY_TRAIN_METRICS_ENABLED": "0",
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "1000000",  # a wait for nodes is no failure
}
FOR_DRIVER = {
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_AIR_NEW_OUTPUT": "0",
    "TUNE_DISABLE_AUTO_CALLBACK_LOGGERS": "1",
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_GLOBAL_CHECKPOINT_S": "1000000",  # the run store is the only record
    "TUNE_MAX_PENDING_TRIALS_PG": str(MOST_SLOTS),  # the autoscaler grows only for pending trials
    "TUNE_PRINT_ALL_TRIAL_ERRORS": "0",
}


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})


@contextmanager
def without_metadata_probe() -> Iterator[None]:
    """A starting Ray asks cloud metadata addresses who hosts it, unless it finds this file in its home."""
    # The folder outlasts this process: one of Ray's may still be starting when the driver is stopped.
    home = build_once(cache_folder() / "ray-home", lambda draft: (draft / LAUNCH_FILE).write_text("{}"))
    with environment({"HOME": str(home), "PYTHONUSERBASE": site.getuserbase(), **LOOPBACK}):
        yield


@contextmanager
def _lean_start() -> Iterator[None]:
    """Leave out the processes that serve an autoscaler, forward logs and report usage: a second each way."""
    unused: dict[str, Any] = {f"start_{name}": Mock() for name in ("monitor", "log_monitor", "api_server")}
    with (
        environment(NO_SPARE_WORKERS),
        patch.multiple("ray._private.node.Node", **unused),
        imported_meanwhile("pandas", "pyarrow.dataset"),  # Tune needs them next
    ):
        yield


@contextmanager
def embedded_ray(lean: bool = True, **options: Any) -> Iterator[None]:
    """A Ray of our own that talks on loopback only, and is gone afterwards."""
    quiet = _quiet({"HOME": str(Path.home())} | options.pop("env_vars", {}))
    with environment(LOOPBACK | EQUAL_PRIORITY | FOR_DRIVER), ExitStack() as stack:
        with without_metadata_probe():
            import ray

            ray._private.ray_constants.ENABLE_RAY_CLUSTER = False  # in case Ray was imported before this
            with _lean_start() if lean else nullcontext():
                session = stack.enter_context(
                    _initialised("start Ray", address="local", include_dashboard=False, **quiet, **options)
                )
        try:
            yield
        finally:
            stack.close()
            shutil.rmtree(session, ignore_errors=True)


@contextmanager
def connected(address: str | None, threads: int) -> Iterator[bool]:
    """Yields whether workers may be on other machines."""
    variables = {"OMP_NUM_THREADS": str(threads)}
    address = address or os.environ.get("RAY_ADDRESS") or "local"
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        with environment(FOR_DRIVER):
            yield True
    elif address == "local":
        with embedded_ray(env_vars=variables):
            yield False
    else:
        with _joined(address, variables):
            yield True


@contextmanager
def _joined(address: str, variables: dict[str, str]) -> Iterator[None]:
    if "://" in address:
        raise StudyError(
            f"cannot join {address}: run the study on a node of the cluster, as with `ray exec`, "
            "and give --address auto or host:port"
        )
    if address != "auto":  # Ray would try for minutes
        host, _, port = address.rpartition(":")
        try:
            socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
        except (OSError, ValueError, OverflowError) as error:
            raise StudyError(
                f"cannot join Ray at {address}: {error}; give auto, or the head's host:port"
            ) from None
    options = _quiet(variables, py_modules=[str(PACKAGE)], excludes=["__pycache__"])
    with (
        environment(FOR_DRIVER),
        _initialised(f"join Ray at {address}", address=address, **options),
    ):
        yield


@contextmanager
def _initialised(purpose: str, **options: Any) -> Iterator[str]:
    """Yields the folder of Ray's own logs."""
    import ray

    # log_to_driver=False still prints a paragraph for every worker that dies. The run's record has it.
    ray._private.worker._worker_logs_enabled = False
    try:
        try:
            context = ray.init(**options)
        except Exception as error:
            raise StudyError(f"cannot {purpose}: {str(error).strip().partition(os.linesep)[0]}") from error
        yield context.address_info["session_dir"]
    finally:
        with uncollected():  # Ray ends the process if another thread frees one of its handles meanwhile
            ray.shutdown()
        ray._private.worker._worker_logs_enabled = True


def _quiet(variables: dict[str, str], **runtime: Any) -> dict[str, Any]:
    runtime_env = {"env_vars": FOR_WORKERS | variables, **runtime}
    return {"runtime_env": runtime_env, "log_to_driver": False, "logging_level": logging.CRITICAL}


@dataclass(frozen=True)
class Placement:
    cpu: float
    gpu: float
    workers: int
    slots: int  # runs that fit at once, on the nodes there are or that an autoscaler may add

    @property
    def in_trainer(self) -> bool:
        return self.workers > 1 or self.gpu >= 1


def place(wanted: Resources, nodes: list[dict[str, float]]) -> Placement:
    has_gpu = any(node.get("GPU") for node in nodes)
    gpu = wanted.gpu if wanted.gpu is not None else (1 if wanted.workers > 1 else GPU_SHARE) * has_gpu

    def holds(node: dict[str, float]) -> float:
        gpus = node.get("GPU", 0)
        by_gpu = math.inf if not gpu else gpus * int(1 / gpu + 1e-9) if gpu < 1 else gpus // gpu
        return min(int(node.get("CPU", 0) / wanted.cpu + 1e-9), by_gpu)

    slots = int(sum(map(holds, nodes))) // wanted.workers
    if wanted.autoscale:
        slots = wanted.parallel or max(slots, AUTOSCALED_SLOTS)
    if not slots:
        shapes = [f"{node.get('CPU', 0):g} CPU and {node.get('GPU', 0):g} GPU" for node in nodes]
        available = ", ".join(f"{shapes.count(shape)} × ({shape})" for shape in dict.fromkeys(shapes))
        raise StudyError(
            f"resources: asked {wanted.workers} × ({wanted.cpu:g} CPU and {gpu:g} GPU) for each run / "
            f"available {available}; lower `resources`, or set resources.autoscale=true if nodes will be added"
        )
    return Placement(wanted.cpu, gpu, wanted.workers, min(slots, wanted.parallel or slots, MOST_SLOTS))


def nodes(is_remote: bool) -> list[dict[str, float]]:
    """The resources of each node: those that `ray up`'s autoscaler may start, or else those that are up."""
    import ray

    launched = Path.home() / LAUNCH_FILE
    if is_remote and launched.exists() and (possible := autoscaled_nodes(json.loads(launched.read_text()))):
        return possible
    return [node["Resources"] for node in ray.nodes() if node["Alive"]]


def autoscaled_nodes(config: Mapping[str, Any]) -> list[dict[str, float]]:
    """Empty where the file leaves a node's resources to be detected, as with a list of one's own machines."""
    kinds = config.get("available_node_types", {})
    if not all(kind.get("resources") for kind in kinds.values()):
        return []
    counts = {
        name: kind.get("max_workers", 0) + (name == config["head_node_type"]) for name, kind in kinds.items()
    }
    return [kinds[name]["resources"] for name, count in counts.items() for _ in range(min(count, MOST_SLOTS))]
