"""What a run is given, and how many runs the nodes can hold."""

import json
import math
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


def place(wanted: "Resources", nodes: list[dict[str, float]]) -> Placement:
    gpu = wanted.gpu
    if gpu is None:
        share = 1 if wanted.workers > 1 else GPU_SHARE
        gpu = share if any(node.get("GPU") for node in nodes) else 0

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
