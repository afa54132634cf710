"""Eight runs at once with 1 GB checkpoints. Each dies once and resumes, and three leave 1 GB of artifacts.

An epoch is a sleep, as if a GPU were at work. It takes up to 40 GB of disk.
"""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean

from benchmarks.s3_server import STORAGE, Bucket, s3
from benchmarks.timing import Desk, Row, duration, megabytes

RUNS = 8
JOB = """
import os, time

def clocks():
    "The time, and the same less what this thread has spent waiting for a core."
    with open("/proc/thread-self/schedstat") as times:
        return time.monotonic(), time.monotonic() - int(times.read().split()[1]) / 1e9

def fit(params, seed, context):
    block = os.urandom(10**6)
    if context.resume:
        assert (context.resume / "weights").stat().st_size == params["megabytes"] * len(block)
        if seed < 3:
            (context.resume / "weights").rename(context.artifacts / "weights")
        yield {"dev": {"score": 1}}
        return
    time.sleep(params["epoch"] * (1 + seed / 8))  # real runs do not keep step either
    with open(context.checkpoint / "weights", "wb") as weights:
        weights.writelines([block] * params["megabytes"])
    before = clocks()
    yield {"dev": {"score": 0}}
    print("paused", *(now - then for now, then in zip(clocks(), before)))
    (context.checkpoint / "weights").unlink()
    time.sleep(params["epoch"])
    os._exit(1)
"""


def rows(scratch: Path, quick: bool, path: str, bucket: Bucket | None = None) -> Iterator[Row]:
    size, epoch = (20, 1) if quick else (1000, 30)
    desk = Desk(scratch)
    (desk.folder / "job.py").write_text(JOB)
    spec = {"trainable": "job.py:fit", "params": {"megabytes": size, "epoch": epoch}, "metric": "score"}
    spec |= {"seeds": RUNS, "resources": {"cpu": 1 / RUNS, "gpu": 0, "checkpoint_seconds": epoch}}
    finished = desk.run(
        "study.run", desk.write("large", spec | {"storage": STORAGE if bucket else "results"})
    )
    if bucket:
        names = [key for key in bucket.objects if re.search(r"\.store/.*\.log$", key)]
        logs = [b"".join(bucket.read(name, 0, bucket.size(name))) for name in names]
    else:
        logs = [file.read_bytes() for file in desk.folder.glob("results/.store/results/*/*.log")]
    took_detour = "pass through the driver" in (output := (desk.folder / "log").read_text())
    assert took_detour == bool(bucket and bucket.refuses_workers), output
    shutil.rmtree(desk.folder)
    pauses = [pause for log in logs for pause in re.findall(r"paused (\S+) (\S+)", log.decode())]
    by_wall, with_a_core = (fmean(map(float, each)) for each in zip(*pauses, strict=True))
    work = f"{RUNS} runs with {size:,} MB checkpoints, {path}"
    notes = f"The largest worker has {megabytes(finished.worker_memory)}; {duration(finished.seconds)} in all"
    yield Row(
        f"{work}: the driver's memory", megabytes(finished.peak_memory), target="≤ 1,000 MB", notes=notes
    )
    share = f"{by_wall / (by_wall + epoch):.1%}"
    notes = (
        f"{duration(by_wall)} after an epoch of {epoch} s; {duration(with_a_core)} less the wait for a core, "
        f"{with_a_core / (with_a_core + epoch):.1%}"
    )
    yield Row(f"{work}: training waits", share, target="≤ 10%", notes=notes)


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    yield from rows(scratch, quick, "on a disk")
    for path, refuses_workers in (("on S3", False), ("on S3 through the driver", True)):
        with s3(scratch, refuses_workers) as bucket:
            yield from rows(scratch, quick, path, bucket)
