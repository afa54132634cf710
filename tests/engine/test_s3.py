"""Storage on a real S3 server, on loopback."""

import socket
import time
import urllib.request
from pathlib import Path

import boto3
import pytest
import s3fs
from moto.server import ThreadedMotoServer

import study
from study.cli import main
from study.support.files import files_pinned, local_copy
from tests.support import JOB, assert_undisturbed, command, inline, started, trace, wait_for, write

SECRET = "not-a-real-secret-key"
STORAGE = "s3://bucket/my studies"


@pytest.fixture
def server(project, monkeypatch):
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    endpoint = f"http://127.0.0.1:{port}"
    variables = {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": "not-a-real-id",
        "SECRET_ACCESS_KEY": SECRET,
        "DEFAULT_REGION": "us-east-1",
    }
    for name, value in variables.items():
        monkeypatch.setenv(f"AWS_{name}", value)
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    server.start()
    server.endpoint, server.port, server.client = endpoint, port, boto3.Session().client("s3")
    server.post = lambda path, data=b"": urllib.request.urlopen(
        urllib.request.Request(f"{endpoint}/moto-api/{path}", data, {"Content-Type": "text/plain"})
    ).close()
    server.post("reset")
    server.client.create_bucket(Bucket="bucket")
    s3fs.S3FileSystem.clear_instance_cache()
    yield server
    server.stop()


def objects(server):
    listed = server.client.list_objects_v2(Bucket="bucket").get("Contents", [])
    return {
        item["Key"]: server.client.get_object(Bucket="bucket", Key=item["Key"])["Body"].read()
        for item in listed
    }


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
