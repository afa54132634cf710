import socket
import urllib.request

import boto3
import pytest
import s3fs
from moto.server import ThreadedMotoServer


@pytest.fixture
def server(project, monkeypatch):
    """A real S3 server on loopback, with one bucket."""
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    endpoint = f"http://127.0.0.1:{port}"
    variables = {
        "ENDPOINT_URL": endpoint,
        "ACCESS_KEY_ID": "not-a-real-id",
        "SECRET_ACCESS_KEY": "not-a-real-secret-key",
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
