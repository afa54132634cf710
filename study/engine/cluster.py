"""Starting or joining Ray."""

import logging
import os
import secrets
import shutil
import signal
import site
import socket
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from study.engine import ray_private
from study.engine.placement import LAUNCH_FILE, MOST_SLOTS
from study.errors import StudyError
from study.support import machine
from study.support.files import build_once, cache_folder
from study.support.gc_pause import uncollected
from study.support.imports import imported_meanwhile
from study.support.interrupts import held_back
from study.trainables.sources import PACKAGE

OBJECT_STORE_SHARE = 0.3  # of the memory, as by Ray's default
SMALLEST_OBJECT_STORE = 80 << 20  # that Ray accepts
# Left alone, a local Ray listens on the machine's routable address and reports its use.
LOOPBACK = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "disabled://",
    "GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo",
    "RAY_AUTH_TOKEN": secrets.token_hex(32),
}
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
def embedded_ray(spare_workers: bool = False, **options: Any) -> Iterator[None]:
    """A Ray of our own that talks on loopback only, and is gone afterwards."""
    options = _granted() | options
    quiet = _quiet({"HOME": str(Path.home())} | options.pop("env_vars", {}))
    with environment(LOOPBACK | ray_private.EQUAL_PRIORITY | FOR_DRIVER), ExitStack() as stack:
        with without_metadata_probe(), environment({} if spare_workers else ray_private.NO_SPARE_WORKERS):
            ray_private.stay_on_loopback()
            with imported_meanwhile("pandas", "pyarrow.dataset"):  # Tune needs them next
                session = stack.enter_context(
                    _initialised("start Ray", address="local", include_dashboard=False, **quiet, **options)
                )
        try:
            yield
        finally:
            stack.close()
            shutil.rmtree(session, ignore_errors=True)


def is_remote(address: str | None) -> bool:
    """Whether workers may be on other machines."""
    return _is_connected() or _or_default(address) != "local"


@contextmanager
def connected(address: str | None) -> Iterator[None]:
    variables = {"OMP_NUM_THREADS": "1"}  # workers only supervise; each run gets its own number
    if _is_connected():
        with environment(FOR_DRIVER):
            yield
    elif is_remote(address):
        with _joined(_or_default(address), variables):
            yield
    else:
        with embedded_ray(env_vars=variables):
            yield


def _granted() -> dict[str, int]:
    """Ray would size itself by the whole machine."""
    granted = {"num_cpus": machine.cores()}
    if (memory := machine.memory()) < machine.total_memory():
        store = min(OBJECT_STORE_SHARE * memory, 0.9 * shutil.disk_usage("/dev/shm").free)
        granted["object_store_memory"] = max(int(store), SMALLEST_OBJECT_STORE)
    return granted


def _or_default(address: str | None) -> str:
    """The head that `ray up` started is there for studies. Any other Ray on a machine may be meant for other work."""
    is_head = (Path.home() / LAUNCH_FILE).exists() and ray_private.was_started_here()
    return address or os.environ.get("RAY_ADDRESS") or ("auto" if is_head else "local")


def _is_connected() -> bool:
    return "ray" in sys.modules and sys.modules["ray"].is_initialized()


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

    on_termination = signal.getsignal(signal.SIGTERM)
    with ray_private.quiet_about_dead_workers():
        try:
            try:
                with held_back(
                    signal.SIGHUP
                ):  # a closing terminal must not end Ray while we still talk to it
                    context = ray.init(**options)
            except Exception as error:
                raise StudyError(
                    f"cannot {purpose}: {str(error).strip().partition(os.linesep)[0]}"
                ) from error
            if threading.current_thread() is threading.main_thread():
                signal.signal(signal.SIGTERM, on_termination)  # Ray has put its own handler there
            yield context.address_info["session_dir"]
        finally:
            with uncollected():  # Ray ends the process if another thread frees one of its handles meanwhile
                ray.shutdown()


def _quiet(variables: dict[str, str], **runtime: Any) -> dict[str, Any]:
    runtime_env = {"env_vars": FOR_WORKERS | variables, **runtime}
    return {"runtime_env": runtime_env, "log_to_driver": False, "logging_level": logging.CRITICAL}
