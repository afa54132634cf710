"""Storage on a real S3 server, on loopback."""

import logging
import random
import re
import time
from pathlib import Path

import pytest
from moto.s3.models import S3Backend
from moto.server import ThreadedMotoServer
from rich.console import Console

import study
from study.cli import main
from study.session.session import Session
from study.store import clean, index
from study.store.depot import Depot, Porter
from study.store.filesystem import CHUNK_BYTES, Folder
from study.store.logs import read_logs
from study.store.runs import path_of
from study.support.files import files_pinned, local_copy
from tests.store.relays import InProcess
from tests.support import JOB, assert_undisturbed, command, inline, started, trace, wait_for, write

SECRET = "not-a-real-secret-key"
STORAGE = "s3://bucket/my studies"


def objects(server):
    listed = server.client.list_objects_v2(Bucket="bucket").get("Contents", [])
    return {
        item["Key"]: server.client.get_object(Bucket="bucket", Key=item["Key"])["Body"].read()
        for item in listed
    }


@pytest.mark.slow
def test_a_study_outlasts_ten_seconds_without_s3(server):
    words = ["study.yaml", "seeds=12", "params.sleep=0.1"]
    with started(*words, f"storage={STORAGE}") as driver:
        wait_for(lambda: len(trace()) > 4)
        server.stop()
        with pytest.raises(study.StudyError, match="cannot use s3://bucket"):
            study.load(f"{STORAGE}/study")
        time.sleep(10)
        vars(server).update(vars(again := ThreadedMotoServer("127.0.0.1", server.port, verbose=False)))
        again.start()
        server.stop = again.stop
        output = driver.communicate(timeout=120)[0]
    assert driver.returncode == 0, output
    assert "Waiting for the storage" in output
    assert len(trace()) == len(set(trace())) == 24
    assert_undisturbed(*words, storage=STORAGE)
    assert not any(SECRET.encode() in content for content in objects(server).values())
    assert main(["report", f"{STORAGE}/study", "--reports", "rebuilt"]) == 0
    assert SECRET not in Path("rebuilt/study/index.html").read_text()


def test_inputs_artifacts_searches_and_clean_work_on_s3(server):
    server.client.put_object(Bucket="bucket", Key="data/score.txt", Body=b"0.5")
    keep = """
def keep(params, seed, context):
    (context.artifacts / "model").write_text((context.inputs["data"] / "score.txt").read_text())
    return fit(params, seed)
"""
    write("job.py", JOB + keep)
    words = [
        f"storage={STORAGE}",
        "trainable=job.py:keep",
        "inputs={data: s3://bucket/data}",
        "search={space: {params.lr: [0.1, 0.2]}}",
    ]
    first = inline(*words)
    assert (
        study.artifacts(f"{STORAGE}/study/", first.tables.runs["run_id"][0]).joinpath("model").read_text()
        == "0.5"
    )
    assert [first.progress.done, inline(*words).progress.done] == [8, 0]
    server.client.put_object(Bucket="bucket", Key="data/score.txt", Body=b"0.6")
    assert inline(*words).progress.done == 8
    main(["clean", STORAGE, "--yes"])
    assert sum(name.endswith(".zip") for name in objects(server)) == 4
    assert inline(*words).progress.done == 0


def test_a_worker_sends_parts_and_needs_only_to_put_and_get_archives(server, tmp_path, caplog):
    (file := tmp_path / "large").write_bytes(random.Random(0).randbytes(2 * CHUNK_BYTES + 1))
    relay = InProcess(Porter(Folder(f"{STORAGE}/.store"), tmp_path))
    depot = Depot(f"{STORAGE}/.store", relay)
    with caplog.at_level(logging.INFO, "werkzeug"):
        depot.put(file, "unfinished/run.1.zip")
        depot.get("unfinished/run.1.zip", tmp_path / "back")
    requests = caplog.text
    assert (tmp_path / "back").read_bytes() == file.read_bytes()
    assert relay.asked == ["leave_probe", "remove_probe"]
    assert list(objects(server)) == ["my studies/.store/unfinished/run.1.zip"]
    assert requests.count("partNumber=") == 3
    paths = re.findall(r"(?:GET|PUT|POST|HEAD|DELETE) ([^?]+?)(?:\?.*)? HTTP", requests)
    assert paths
    assert all(re.fullmatch(r"/bucket/my( |%20)studies/\.store/.*\.zip", path) for path in paths)


def test_a_part_that_the_server_fails_is_sent_again_alone(server, tmp_path, monkeypatch):
    (file := tmp_path / "large").write_bytes(bytes(2 * CHUNK_BYTES))
    upload_part, parts = S3Backend.upload_part, []

    def unreliably(backend, bucket, upload, part, *rest, **named):
        parts.append(part)
        if part == 2 and parts.count(2) < 3:
            raise OSError("the server answers this with status 500")
        return upload_part(backend, bucket, upload, part, *rest, **named)

    monkeypatch.setattr(S3Backend, "upload_part", unreliably)
    Folder(STORAGE).upload("large", file)
    assert (sorted(parts), Folder(STORAGE).size("large")) == ([1, 2, 2, 2], 2 * CHUNK_BYTES)


def test_clean_frees_the_parts_of_an_abandoned_upload_in_its_own_storage_only(server, monkeypatch, capsys):
    inline(f"storage={STORAGE}", "seeds=1")
    keys = ["my studies/.store/unfinished/run.1.zip", "my studies 2/.store/unfinished/run.1.zip"]
    for key in keys:
        upload = server.client.create_multipart_upload(Bucket="bucket", Key=key)["UploadId"]
        server.client.upload_part(Bucket="bucket", Key=key, UploadId=upload, PartNumber=1, Body=bytes(10**6))

    def left_by_clean():
        assert main(["clean", STORAGE, "--yes"]) == 0
        return [each["Key"] for each in server.client.list_multipart_uploads(Bucket="bucket")["Uploads"]]

    assert left_by_clean() == keys
    monkeypatch.setattr(clean, "ABANDONED_SECONDS", -1)
    assert left_by_clean() == keys[1:]
    assert "1.0 MB  uploads that stopped halfway: 1" in capsys.readouterr().out


def test_a_large_study_is_planned_from_its_index_for_as_long_as_that_is_true(server, monkeypatch, caplog):
    monkeypatch.setattr(index, "LEAST_RECORDS", 2)
    words = f"storage={STORAGE}", "seeds=2"
    first, second, *_ = inline(*words).tables.runs["run_id"]
    store = Folder(f"{STORAGE}/.store")

    def planned():
        """How many runs are cached, and how many records were asked for."""
        session = Session("study.yaml", words, Console(quiet=True))
        caplog.clear()
        with caplog.at_level(logging.INFO, "werkzeug"):
            session.look_up()
        return session.planner.settled, len(re.findall(r"GET \S+/results/\S+\.json ", caplog.text))

    assert planned() == (4, 0)
    store.write(f"{path_of(first)}.json", b"damaged \xff")
    store.remove([f"{path_of(second)}.json"])
    assert planned() == (2, 1)
    store.write("indexes/study.json.gz", b"damaged")
    assert planned() == (2, 3)
    assert main(["clean", STORAGE, "--yes"]) == 0
    assert store.listing("indexes")
    assert main(["clean", STORAGE, "--yes", "--forget", "study"]) == 0
    assert not store.listing("indexes")


def test_files_are_found_on_every_page_of_a_listing(server, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "2")
    sizes = {"a/1.json": 1, "a/b c+%20é": 2, "d/e/f": 3, "g": 4, "h": 0}
    for name in [*sizes, "a/", "../results 2/other"]:
        key = f"my studies/results/{name}".replace("results/../", "")
        server.client.put_object(Bucket="bucket", Key=key, Body=bytes(sizes.get(name, 0)))
    assert server.client.list_objects_v2(Bucket="bucket")["IsTruncated"]
    assert {name: entry["size"] for name, entry in Folder(STORAGE).files("results").items()} == sizes


def test_only_a_failed_run_s_log_is_stored_twice(server):
    write(
        "job.py",
        "def fit(params, seed):\n    print('hello')\n    return {'dev': {'accuracy': 1 / (1 - seed)}}",
    )
    done, failed = inline(f"storage={STORAGE}", "variants=null", "seeds=2").tables.runs["run_id"]
    assert list(Folder(f"{STORAGE}/study").listing("logs")) == [f"{failed}.log"]
    assert read_logs(f"{STORAGE}/study", [done])[done].startswith("hello")


def test_a_running_study_keeps_the_remote_files_that_it_began_with(server):
    def read_after_writing(content):
        server.client.put_object(Bucket="bucket", Key="data.csv", Body=content)
        return local_copy("s3://bucket/data.csv").read_bytes()

    with files_pinned():
        assert [read_after_writing(b"old"), read_after_writing(b"new")] == [b"old", b"old"]
    assert [read_after_writing(b"new"), read_after_writing(b"wen")] == [b"new", b"wen"]


def test_a_missing_bucket_or_bad_keys_fail_before_training(server):
    assert (
        "'<bucket>' cannot be a bucket's name"
        in command("study.yaml", "storage=s3://<bucket>/results").output
    )
    done = command("study.yaml", "storage=s3://mistyped/results")
    assert (done.returncode, len(done.output.splitlines())) == (2, 1)
    assert "bucket does not exist" in done.output
    assert [bucket["Name"] for bucket in server.client.list_buckets()["Buckets"]] == ["bucket"]
    server.post("reset-auth", b"0")
    try:
        done = command("study.yaml", f"storage={STORAGE}")
    finally:
        server.post("reset-auth", b"inf")
    assert (done.returncode, len(done.output.splitlines())) == (2, 1)
    assert "Access Key" in done.output
    assert SECRET not in done.output
    assert not trace()
