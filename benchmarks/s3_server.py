"""As much of S3 as a study uses, on loopback. Moto's server holds whole files in memory, and lists slowly."""

import bisect
import shutil
import threading
import uuid
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from study.engine.cluster import environment

STORAGE = "s3://bucket/results"
VARIABLES = {
    "AWS_ACCESS_KEY_ID": "unused",
    "AWS_SECRET_ACCESS_KEY": "unused",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
}
PAGE = 1000  # keys in one listing, as on S3


class Bucket(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, disk: Path, refuses_workers: bool) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.disk, self.refuses_workers = disk, refuses_workers
        self.objects: dict[str, bytes | list[Path]] = {}  # a large one is the files of its parts
        self.requests: Counter[str] = Counter()
        self._sorted: list[str] = []

    def put(self, key: str, content: bytes | list[Path]) -> None:
        self.objects[key], self._sorted = content, []

    def delete(self, key: str) -> None:
        content, self._sorted = self.objects.pop(key, b""), []
        if isinstance(content, list):
            shutil.rmtree(content[0].parent)

    def size(self, key: str) -> int:
        content = self.objects.get(key, b"")
        return len(content) if isinstance(content, bytes) else sum(part.stat().st_size for part in content)

    def read(self, key: str, start: int, end: int) -> Iterator[bytes]:
        content = self.objects[key]
        if isinstance(content, bytes):
            yield content[start:end]
            return
        step = content[0].stat().st_size
        for offset in range(start - start % step, end, step):
            yield content[offset // step].read_bytes()[max(0, start - offset) : end - offset]

    def listing(self, prefix: str, delimiter: str, start: str) -> str:
        keys = self._sorted = self._sorted or sorted(self.objects)
        entries, position = list[str](), bisect.bisect_left(keys, start or prefix)
        while position < len(keys) and (key := keys[position]).startswith(prefix):
            if len(entries) == PAGE:
                more = f"<NextContinuationToken>{escape(key)}</NextContinuationToken>"
                return "".join([*entries, "<IsTruncated>true</IsTruncated>", more])
            if delimiter and (cut := key.find(delimiter, len(prefix))) >= 0:
                entries.append(f"<CommonPrefixes><Prefix>{escape(key[: cut + 1])}</Prefix></CommonPrefixes>")
                position = bisect.bisect_left(keys, key[: cut + 1] + "\U0010ffff")
                continue
            details = f"<Size>{self.size(key)}</Size><ETag>{self.tag(key)}</ETag>"
            when = "<LastModified>2026-01-01T00:00:00.000Z</LastModified>"
            entries.append(f"<Contents><Key>{escape(key)}</Key>{details}{when}</Contents>")
            position += 1
        return "".join(entries)

    def tag(self, key: str) -> str:
        content = self.objects.get(key, b"")
        return f'"{hash(content if isinstance(content, bytes) else content[0]):x}"'


class Handler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True
    server: Bucket

    def handle(self) -> None:
        with suppress(ConnectionError):  # s3fs learns a large file's size by a GET that it breaks off
            super().handle()

    def parse_request(self) -> bool:
        if is_valid := super().parse_request():
            url = urlsplit(self.path)
            self.key = unquote(url.path).removeprefix("/bucket").lstrip("/")
            self.query = dict(parse_qsl(url.query, keep_blank_values=True))
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            self.server.requests[self.command if self.key else "LIST"] += 1
        return is_valid

    def do_GET(self) -> None:
        bucket, query = self.server, self.query
        if not self.key:
            asked = (query.get(name, "") for name in ("prefix", "delimiter", "continuation-token"))
            self._answer(bucket.listing(*asked))
        elif bucket.refuses_workers and "/probe." in self.key:  # a worker's first request
            self._answer("<Code>AccessDenied</Code>", 403)
        elif self.key not in bucket.objects:
            self._answer("<Code>NoSuchKey</Code>", 404)
        else:
            first, last = self.headers.get("Range", "0-").removeprefix("bytes=").split("-")
            size = bucket.size(self.key)
            start = int(first) if first else max(0, size - int(last))
            end = min(size, int(last) + 1) if first and last else size
            self._begin(200, end - start)
            self.wfile.writelines(bucket.read(self.key, start, end) if self.command == "GET" else [])

    do_HEAD = do_GET

    def do_PUT(self) -> None:
        if upload := self.query.get("uploadId"):
            (self.server.disk / upload / self.query["partNumber"].zfill(5)).write_bytes(self.body)
        elif source := self.headers.get("x-amz-copy-source"):
            self.server.put(self.key, self.server.objects[unquote(source).partition("bucket/")[2]])
        else:
            self.server.put(self.key, self.body)
        self._answer("")

    def do_POST(self) -> None:
        upload = self.query.get("uploadId") or uuid.uuid4().hex
        if "uploads" in self.query:
            (self.server.disk / upload).mkdir()
        else:
            self.server.put(self.key, sorted((self.server.disk / upload).iterdir()))
        self._answer(f"<UploadId>{upload}</UploadId>")

    def do_DELETE(self) -> None:
        if upload := self.query.get("uploadId"):
            shutil.rmtree(self.server.disk / upload, ignore_errors=True)
        else:
            self.server.delete(self.key)
        self._answer("")

    def log_message(self, *_: object) -> None:
        """Requests are only counted."""

    def _answer(self, content: str, status: int = 200) -> None:
        root = "Result" if status == 200 else "Error"
        body = f"<{root}>{content}</{root}>".encode()
        self._begin(status, len(body))
        self.wfile.write(b"" if self.command == "HEAD" else body)

    def _begin(self, status: int, length: int) -> None:
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.send_header("ETag", self.server.tag(self.key))
        self.end_headers()


@contextmanager
def s3(scratch: Path, refuses_workers: bool = False) -> Iterator[Bucket]:
    """Meanwhile `STORAGE` is this server's, for this process and those that it starts."""
    with TemporaryDirectory(dir=scratch) as disk, Bucket(Path(disk), refuses_workers) as bucket:
        threading.Thread(target=bucket.serve_forever, daemon=True).start()
        try:
            with environment(VARIABLES | {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{bucket.server_port}"}):
                yield bucket
        finally:
            bucket.shutdown()
