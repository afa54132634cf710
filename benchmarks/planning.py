"""`--dry-run` of 100,000 runs on S3: the requests and the CPU time, with none of them stored and with all."""

import io
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

from rich.console import Console

from benchmarks.empty import empty_study
from benchmarks.s3_server import STORAGE, Bucket, s3
from benchmarks.timing import Row, duration, megabytes
from study.session.session import Session
from study.store import index
from study.store.events import Accesses
from study.store.records import Record
from study.store.runs import path_of


def store_all(spec: Path, bucket: Bucket) -> None:
    """What the study would leave: a record and a log for each run, and its index."""
    with chdir(spec.parent):
        session = Session(spec, [f"storage={STORAGE}"], Console(file=io.StringIO()))
        session.look_up()
    runs, tags, contents = session.planner.wanted.values(), {}, {}
    used = session.plan.program.usage(next(iter(runs)).configuration, Accesses(), "")
    for run in runs:
        record = Record(run=run.id, version="0", scores={"dev": {"score": run.seed}}, used=used)
        name = f"{path_of(record.id)}.json"
        contents[name] = record.model_dump_json().encode()
        bucket.put(key := f"results/.store/{name}", contents[name])
        bucket.put(key.replace(".json", ".log"), b"done")
        tags[name] = bucket.tag(key)
    index.write(session.store.folder, session.name, tags, contents)


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    count = 2000 if quick else 100_000
    desk, spec = empty_study(scratch, count)
    with s3(scratch) as bucket:
        for cached in (0, count):
            if cached:
                store_all(spec, bucket)
            bucket.requests.clear()
            finished = desk.run("study.run", spec, f"storage={STORAGE}", "--dry-run")
            assert f"{count - cached} to train, {cached} cached" in (desk.folder / "log").read_text()
            kinds = ", ".join(f"{number:,} {kind}" for kind, number in bucket.requests.items())
            notes = f"{kinds}; {duration(finished.cpu_seconds)} of CPU, {megabytes(finished.peak_memory)}"
            work = f"Planning {count:,} runs on S3, {cached:,} of them cached"
            yield Row(work, f"{bucket.requests.total():,} requests", notes=notes)
