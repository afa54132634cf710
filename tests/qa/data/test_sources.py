import hashlib
import io
import os
import random
import shutil
import socket
import tarfile
import threading
from contextlib import contextmanager, suppress
from functools import partial
from http.server import BaseHTTPRequestHandler, SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from study.errors import StudyError
from study.qa.data.sources import Source, fetch
from study.qa.data.text import read_text
from study.support.files import content_digest

NAME = "bells/chimes.txt"
MB = 1 << 20


@pytest.fixture(autouse=True)
def fresh_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("STUDY_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@contextmanager
def serving(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.fixture
def site(tmp_path):
    """A web server for tmp_path/site: its address, and the paths that it was asked for."""
    asked = []

    class Handler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            asked.append(self.path)

    with serving(partial(Handler, directory=tmp_path / "site")) as address:
        yield address, asked


@pytest.fixture
def shaky_site():
    """A source, and its server's class. An answer ends after `most` bytes, or at the place `end` of the file."""

    class Handler(BaseHTTPRequestHandler):
        content = random.Random(0).randbytes(3 * MB)
        most = end = len(content)
        has_ranges, starts = True, []

        def do_GET(self):
            wanted = self.headers["Range"] if self.has_ranges else None
            start, size = int(wanted.strip("bytes=-")) if wanted else 0, len(self.content)
            self.send_response(206 if wanted else 200)
            self.send_header("Content-Length", str(size - start))
            if wanted:
                self.starts.append(start)
                self.send_header("Content-Range", f"bytes {start}-{size - 1}/{size}")
            self.end_headers()
            with suppress(ConnectionError):  # the client hangs up when it skips ahead
                self.wfile.write(self.content[start : min(start + self.most, self.end)])

        def log_request(self, *_):
            pass

    with serving(Handler) as address:
        yield Source("Bells", f"{address}/chimes.txt", hashlib.sha256(Handler.content).hexdigest()), Handler


def offered(address, path):
    return Source(
        "Bells", f"{address}/{Path(path).name}", hashlib.sha256(Path(path).read_bytes()).hexdigest()
    )


@pytest.mark.parametrize("place", [NAME, f"{NAME}.gz", "chimes.txt"])
def test_files_in_the_folder(data_folder, write, place):
    write(place, "ding")
    assert read_text(fetch(NAME, Source("Bells", "page"))) == "ding"


def test_a_bare_name_that_any_set_could_have_is_not_taken(data_folder, write):
    write("train.csv", "something else")
    with pytest.raises(StudyError, match=r"has no bells/train\.csv"):
        fetch("bells/train.csv", Source("Bells", "page"))


@pytest.mark.parametrize("kind", [None, "zip", "gztar", "bztar"])
def test_a_download_happens_once(site, write, tmp_path, kind):
    address, asked = site
    file = write("content/v1/chimes.txt" if kind else "site/chimes.txt", "ding")
    if kind:
        file = shutil.make_archive(tmp_path / "site/bells", kind, tmp_path / "content")
    assert [read_text(fetch(NAME, offered(address, file))) for _ in range(2)] == ["ding", "ding"]
    assert len(asked) == 1


def test_the_official_archive_may_lie_in_the_folder(data_folder, write):
    write("content/v1/notes/a.txt", "ding")
    shutil.make_archive(data_folder / "bells/all", "zip", data_folder / "content")
    assert read_text(fetch("bells/notes", Source("Bells", "page/all.zip")) / "a.txt") == "ding"


def test_an_archive_writes_nothing_outside_its_folder(data_folder):
    def pack(*members):
        with tarfile.open(data_folder / "all.tar.gz", "w:gz") as tar:
            for member in members:
                tar.addfile(member, io.BytesIO())

    link = tarfile.TarInfo("notes/link")
    link.type, link.linkname = tarfile.SYMTYPE, str(data_folder)
    pack(link, tarfile.TarInfo("notes/link/stray"))
    assert not (fetch("notes", Source("Bells", "page/all.tar.gz")) / "link").is_symlink()
    pack(tarfile.TarInfo("notes/../../../../stray"))
    with pytest.raises(StudyError, match=r"cannot unpack it.*outside"):
        fetch("notes", Source("Bells", "page/all.tar.gz"))
    assert not (data_folder / "stray").exists()


def test_a_download_goes_on_after_each_broken_connection(shaky_site):
    source, server = shaky_site
    server.most = MB
    assert fetch(NAME, source).read_bytes() == server.content
    assert len(server.starts) >= 2


@pytest.mark.parametrize("has_ranges", [True, False])
def test_a_download_that_failed_goes_on_next_time(shaky_site, has_ranges):
    source, server = shaky_site
    server.end, server.has_ranges = 2 * MB, has_ranges
    with pytest.raises(StudyError, match=r"failed .* after 2\.\d MB; run the study again"):
        fetch(NAME, source)
    server.end, server.starts = 3 * MB, []
    assert fetch(NAME, source).read_bytes() == server.content
    assert [round(start / MB) for start in server.starts] == ([2] if has_ranges else [])


def test_a_wrong_download_is_not_kept(site, write):
    source = offered(site[0], write("site/chimes.txt", "ding"))
    write("site/chimes.txt", "dong")
    with pytest.raises(StudyError, match="official checksum"):
        fetch(NAME, source)
    write("site/chimes.txt", "ding")
    assert read_text(fetch(NAME, source)) == "ding"


def test_nothing_is_downloaded_unchecked_or_past_the_folder(site, write, tmp_path, monkeypatch):
    address, asked = site
    source = offered(address, write("site/chimes.txt", "ding"))
    with pytest.raises(StudyError, match="no checksum"):
        fetch(NAME, Source("Bells", source.url))
    monkeypatch.setenv("STUDY_DATA", str(tmp_path))
    with pytest.raises(StudyError, match=f"has no {NAME}"):
        fetch(NAME, source)
    assert not asked


def test_a_failed_download_says_what_to_do():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        source = Source("Bells", f"http://127.0.0.1:{deaf.getsockname()[1]}/chimes.txt", "0" * 64)
        with pytest.raises(StudyError, match=f"download failed.*{NAME}.*STUDY_DATA.*data: demo"):
            fetch(NAME, source)


def test_folder_and_own_files_on_s3(monkeypatch, corpus):
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.get_host_and_port()[1]}")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "test")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        monkeypatch.setenv("STUDY_DATA", "s3://corpora/data/")
        s3fs.S3FileSystem.clear_instance_cache()
        bucket = s3fs.S3FileSystem()
        bucket.mkdir("corpora")
        bucket.pipe({f"corpora/data/{NAME}": b"ding", "corpora/data/bells/gong.txt": b"dong"})
        rows = "".join(f"Key {n}?,Ada,1\nKey {n}?,Leo,0\n" for n in range(10))
        bucket.pipe("corpora/a.csv", f"question,answer,label\n{rows}".encode())
        assert read_text(fetch(NAME, Source("Bells", "page"))) == "ding"
        assert read_text(fetch("bells", Source("Bells", "page")) / "chimes.txt") == "ding"
        assert len(corpus(path="s3://corpora/a.csv").splits["train"]) == 8
        with pytest.raises(StudyError, match="has no drums"):
            fetch("drums", Source("Drums", "page"))
    finally:
        s3fs.S3FileSystem.clear_instance_cache()
        server.stop()


def test_a_folders_digest_follows_its_content(write, tmp_path):
    write("one/deep/a.txt", "ding")
    write("two/deep/a.txt", "ding")
    assert content_digest(tmp_path / "one") == content_digest(tmp_path / "two")
    write("two/deep/a.txt", "dongs")
    assert content_digest(tmp_path / "one") != content_digest(tmp_path / "two")


def test_a_folders_digest_passes_over_a_subfolder_that_cannot_be_listed(write, tmp_path, monkeypatch):
    def scandir(folder, listed=os.scandir):  # the superuser can list any real one
        if Path(folder).name == "lost+found":
            raise PermissionError
        return listed(folder)

    for name in ("one/a.txt", "two/a.txt", "two/lost+found/b.txt"):
        write(name, "ding")
    with monkeypatch.context() as patched:
        patched.setattr(os, "scandir", scandir)
        assert content_digest(tmp_path / "one") == content_digest(tmp_path / "two")
