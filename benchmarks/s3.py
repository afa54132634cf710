"""Empty runs stored on S3, beside a folder. The server is moto's, on loopback, and shares the cores."""

import logging
from collections.abc import Iterator
from pathlib import Path

import boto3
from moto.server import ThreadedMotoServer

from benchmarks.empty import QUICK_RUNS, RUNS, empty_study
from benchmarks.s3_server import VARIABLES
from benchmarks.timing import Row, duration
from study.engine.cluster import environment


def twice(scratch: Path, runs: int, storage: str) -> list[float]:
    desk, spec = empty_study(scratch, runs)
    return [desk.run("study.run", spec, f"storage={storage}").seconds for _ in range(2)]


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    runs, server = QUICK_RUNS if quick else RUNS, ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        with environment(
            VARIABLES | {"AWS_ENDPOINT_URL": "http://{}:{}".format(*server.get_host_and_port())}
        ):
            boto3.Session().client("s3").create_bucket(Bucket="bucket")
            remote = twice(scratch, runs, "s3://bucket/results")
    finally:
        server.stop()
    works = f"{runs:,} empty runs on S3, beside a folder", "The same again, all cached"
    for work, ours, local in zip(works, remote, twice(scratch, runs, "results"), strict=True):
        yield Row(work, duration(ours), duration(local), f"{ours / local:.1f}x as much")
