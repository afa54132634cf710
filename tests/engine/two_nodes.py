"""A head with no cores and two nodes with a pretend GPU each, on loopback. Reads orders from its input."""

import sys
from pathlib import Path

from study.engine.cluster import LOOPBACK, environment, without_metadata_probe
from study.engine.ray_private import EQUAL_PRIORITY

with without_metadata_probe(), environment(EQUAL_PRIORITY):
    from ray.cluster_utils import Cluster

    def add(name):
        with environment(
            {"STUDY_CACHE": str(Path(sys.argv[1], name)), "NODE": name}
        ):  # as if on another disk
            return cluster.add_node(num_cpus=1, num_gpus=1, object_store_memory=100 << 20)

    cluster = Cluster()
    try:
        with environment({"STUDY_CACHE": str(Path(sys.argv[1], "head"))}):
            cluster.add_node(num_cpus=0, include_dashboard=False, object_store_memory=200 << 20)
        nodes = {name: add(name) for name in "ab"}
        print(cluster.address, LOOPBACK["RAY_AUTH_TOKEN"], flush=True)
        for line in sys.stdin:
            name = line.strip()
            cluster.remove_node(nodes[name], allow_graceful=False)
            nodes[name] = add(name)
            print("replaced", flush=True)
    finally:
        cluster.shutdown()
