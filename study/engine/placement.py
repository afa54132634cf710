"""What a run is given, and how many runs the nodes can hold."""

import json
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.errors import StudyError

if TYPE_CHECKING:
    from study.spec.schema import Resources

LAUNCH_FILE = "ray_bootstrap_config.yaml"  # `ray up` leaves its settings on the head, as JSON
GPU_SHARE = 0.25
MOST_SLOTS = 1024
AUTOSCALED_SLOTS = 8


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
    gpu = gpu_share(wanted, nodes)
    slots = sum(holds(node, wanted.cpu, gpu) for node in nodes) // wanted.workers
    if wanted.autoscale:
        slots = wanted.parallel or max(slots, AUTOSCALED_SLOTS)
    if not slots:
        shapes = [f"{node.get('CPU', 0):g} CPU and {node.get('GPU', 0):g} GPU" for node in nodes]
        available = ", ".join(f"{shapes.count(shape)} × ({shape})" for shape in dict.fromkeys(shapes))
        raise StudyError(
            f"resources: asked {wanted.workers} × ({wanted.cpu:g} CPU and {gpu:g} GPU) for each run / "
            f"available {available or 'none'}; "
            "lower `resources`, or set resources.autoscale=true if nodes will be added"
        )
    return Placement(wanted.cpu, gpu, wanted.workers, min(slots, wanted.parallel or slots, MOST_SLOTS))


def gpu_share(wanted: Resources, nodes: list[dict[str, float]]) -> float:
    """For each of a run's workers."""
    if wanted.gpu is not None:
        return wanted.gpu
    share = 1 if wanted.workers > 1 else GPU_SHARE
    return share if any(node.get("GPU") for node in nodes) else 0


def described(resources: Mapping[str, float]) -> str:
    cores, gpus = resources.get("CPU", 0), resources.get("GPU", 0)
    text = f"{cores:g} {'core' if cores == 1 else 'cores'}"
    return f"{text}, {gpus:g} {'GPU' if gpus <= 1 else 'GPUs'}" if gpus else text


def possible_nodes() -> list[dict[str, float]]:
    """The resources of each node that `ray up`'s autoscaler may start."""
    return autoscaled_nodes(_launch_settings())


def promised_nodes() -> int:
    """How many nodes the cluster has once it is up, as far as `ray up` or Slurm tell."""
    kinds = _launch_settings().get("available_node_types", {}).values()
    return max(1 + sum(kind.get("min_workers", 0) for kind in kinds), int(os.environ.get("SLURM_NNODES", 1)))


def autoscaled_nodes(config: Mapping[str, Any]) -> list[dict[str, float]]:
    """Empty where the file leaves a node's resources to be detected, as with a list of one's own machines."""
    kinds = config.get("available_node_types", {})
    if not all(kind.get("resources") for kind in kinds.values()):
        return []
    counts = {
        name: kind.get("max_workers", 0) + (name == config["head_node_type"]) for name, kind in kinds.items()
    }
    return [kinds[name]["resources"] for name, count in counts.items() for _ in range(min(count, MOST_SLOTS))]


def _launch_settings() -> dict[str, Any]:
    launched = Path.home() / LAUNCH_FILE
    return json.loads(launched.read_text()) if launched.exists() else {}


def holds(node: Mapping[str, float], cpu: float, gpu: float) -> int:
    """How many workers fit on a node."""
    gpus = node.get("GPU", 0)
    by_gpu = math.inf if not gpu else gpus * int(1 / gpu + 1e-9) if gpu < 1 else gpus // gpu
    return int(min(node.get("CPU", 0) / cpu + 1e-9, by_gpu))
