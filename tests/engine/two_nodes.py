"""A head with no cores and two nodes with a pretend GPU each, on loopback.

Each line of its input is a node's name and, in JSON, what to put in its place: null, or its cores, GPUs and variables.
"""

import json
import sys
from pathlib import Path

from study.engine.cluster import LOOPBACK, environment, without_metadata_probe
from study.engine.ray_private import EQUAL_PRIORITY

PATIENCE = {"RAY_raylet_start_wait_time_s": "120"}  # for a busy machine

with without_metadata_probe(), environment(EQUAL_PRIORITY | PATIENCE):
    from ray.cluster_utils import Cluster

    def add(name, cores=1, gpus=1, **variables):
        disk = str(Path(sys.argv[1], name))  # as if it were another
        with environment({"STUDY_CACHE": disk, "STUDY_NODE": name, **variables}):
            return cluster.add_node(num_cpus=cores, num_gpus=gpus, object_store_memory=100 << 20)

    cluster = Cluster()
    try:
        with environment({"STUDY_CACHE": str(Path(sys.argv[1], "head"))}):
            cluster.add_node(num_cpus=0, include_dashboard=False, object_store_memory=200 << 20)
        nodes = {name: add(name) for name in "ab"}
        print(cluster.address, LOOPBACK["RAY_AUTH_TOKEN"], flush=True)
        for line in sys.stdin:
            name, settings = json.loads(line)
            if name in nodes:
                cluster.remove_node(nodes.pop(name), allow_graceful=False)
            if settings is not None:
                nodes[name] = add(name, **settings)
            print("replaced", flush=True)
    finally:
        cluster.shutdown()
