"""A submitted study on the head, where it outlives the connection. The laptop calls `python -m study.submit.job`."""

import fcntl
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from filelock import FileLock
from pydantic import BaseModel, TypeAdapter

from study.errors import StudyError

MIRROR = PurePath("submitted")  # in the home folder; it holds the laptop's files below their absolute paths
JOBS = MIRROR / ".jobs"
LOCK, LOG, OUTCOME = "lock", "log", "outcome.json"
NO = 3  # an exit code that answers a question
POLL_SECONDS = 0.2
FETCH_SECONDS = 60  # that a cluster which is to end waits for the laptop


class Request(BaseModel):
    """Its paths are the laptop's."""

    folder: str
    specs: list[str]
    overrides: list[str]
    flags: list[str]
    ends_cluster: bool
    dies_with_cluster: bool  # its results are on a disk that ends with the head
    sent: list[str]  # the files and folders that the study needs
    files: list[str]  # all that is in them
    stamp: str


class Outcome(BaseModel):
    code: int
    stamp: str  # of the files that it ran on
    studies: dict[str, str]  # by spec, the folder or URL of the tables that it wrote
    output: str = ""  # only in the copy that outlives the cluster


class StoredTables(NamedTuple):
    place: str
    modified: float


def left_behind(job: str) -> str:
    """Where, in a remote storage, a cluster that ends leaves the outcome."""
    return f".submitted/{job}.json"


class Job:
    def __init__(self, name: str) -> None:
        self.name, self.folder = name, Path.home() / JOBS / name

    @property
    def is_running(self) -> bool:
        """Its supervisor holds a lock, which the system frees however that process ends."""
        try:
            with (self.folder / LOCK).open() as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return not self._has(OUTCOME)
        except FileNotFoundError:
            pass
        return False

    @property
    def is_awaited(self) -> bool:
        return self.is_running or (self._has(OUTCOME) and not self._has("fetched"))

    def prepare(self) -> bool:
        """Whether it is to start anew. If not, it is running, or its results still wait for the laptop."""
        request = Request.model_validate_json(sys.stdin.buffer.read())
        self._check_that_no_results_are_lost(request)
        is_new = not self.is_awaited
        if is_new:
            shutil.rmtree(self.folder, ignore_errors=True)
            self.folder.mkdir(mode=0o700, parents=True)
            (self.folder / "request.json").write_text(request.model_dump_json())
            _remove_what_the_laptop_lost(request)
        if request.ends_cluster:
            (self.folder / "down").touch()
            if not is_new and not self.is_running:
                self._detach("end")
        return is_new

    def start(self) -> bool:
        with (self.folder / LOCK).open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._detach("supervise", lock.fileno())
        return True

    def stop(self) -> bool:
        if self.is_running:
            (self.folder / "stop").touch()
        return self.is_running

    def follow(self) -> bool:
        """Whether it came to an end of its own."""
        with (self.folder / LOG).open("rb") as log:
            while True:
                was_running = self.is_running
                shutil.copyfileobj(log, sys.stdout.buffer)
                sys.stdout.flush()
                if not was_running:
                    return self._has(OUTCOME)
                time.sleep(POLL_SECONDS)

    def fetched(self) -> bool:
        (self.folder / "fetched").touch()
        return True

    def supervise(self) -> bool:
        try:
            request = self._request()
            _mirrored(request.folder).mkdir(parents=True, exist_ok=True)
            os.chdir(_mirrored(request.folder))
            earlier = _tables_of(request)
            code = self._run_study([*request.specs, *request.overrides, *request.flags])
            written = {
                spec: tables.place
                for spec, tables in _tables_of(request).items()
                if tables != earlier.get(spec)
            }
            outcome = Outcome(code=code, stamp=request.stamp, studies=written)
            draft = self.folder / "draft"
            draft.write_text(outcome.model_dump_json())
            draft.replace(self.folder / OUTCOME)
        finally:
            if self._has("down"):
                self.end()
        return True

    def end(self) -> bool:
        from study.engine.launched import end_cluster

        with (self.folder / "ending.log").open("a") as log:
            os.dup2(log.fileno(), 1)
            os.dup2(log.fileno(), 2)
        try:
            self._leave_outcome()
        finally:
            deadline = time.monotonic() + FETCH_SECONDS
            while (time.monotonic() < deadline and not self._has("fetched")) or any(
                job.is_running for job in self._others()
            ):
                time.sleep(POLL_SECONDS)
            end_cluster()
        return True

    def _run_study(self, words: list[str]) -> int:
        # With Ray stopped, the study must say so, and not train on the head alone.
        variables = {"RAY_ADDRESS": "auto", **os.environ, "PYTHONUNBUFFERED": "1"}
        with subprocess.Popen([sys.executable, "-P", "-m", "study.run", *words], env=variables) as study:
            while study.poll() is None:
                if self._has("stop"):
                    (self.folder / "stop").unlink()
                    study.terminate()
                time.sleep(POLL_SECONDS)
        if study.returncode < 0:
            print(
                f"The study was ended by signal {-study.returncode}. Submit it again to resume.", flush=True
            )
            return 128 - study.returncode
        return study.returncode

    def _leave_outcome(self) -> None:
        from study.spec.reader import read
        from study.store.filesystem import Folder

        request, outcome = self._request(), Outcome.model_validate_json((self.folder / OUTCOME).read_bytes())
        os.chdir(_mirrored(request.folder))
        storage = Folder(read(request.specs[0], request.overrides).spec.storage)
        if not storage.is_local:
            outcome.output = (self.folder / LOG).read_text(errors="replace")
            storage.write(left_behind(self.name), outcome.model_dump_json().encode())

    def _others(self) -> list[Job]:
        return [Job(folder.name) for folder in self.folder.parent.glob("*") if folder != self.folder]

    def _check_that_no_results_are_lost(self, request: Request) -> None:
        for job in self._others():
            if request.ends_cluster and job.is_awaited and job._request().dies_with_cluster:
                specs = ", ".join(job._request().specs)
                sys.exit(f"--down would delete the results of {specs}; bring them back first")
            if request.dies_with_cluster and job._has("down"):
                sys.exit("another study will end the head, and its disk; add storage=s3://BUCKET/results")

    def _detach(self, action: str, *inherited: int) -> None:
        with (self.folder / LOG).open("a") as log:
            subprocess.Popen(
                [sys.executable, "-P", "-m", "study.submit.job", action, self.name],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                pass_fds=inherited,
            )

    def _request(self) -> Request:
        return Request.model_validate_json((self.folder / "request.json").read_bytes())

    def _has(self, file: str) -> bool:
        return (self.folder / file).exists()


def _mirrored(path: str | Path) -> Path:
    return Path(f"{Path.home() / MIRROR}{path}")


def _remove_what_the_laptop_lost(request: Request) -> None:
    """A deleted file must not be trained on. What was never sent stays, as results do."""
    ledger, names, sent = Path.home() / MIRROR / ".sent.json", TypeAdapter(set[str]), set(request.sent)
    with FileLock(f"{ledger}.lock"):
        before = names.validate_json(ledger.read_bytes()) if ledger.exists() else set()
        lost = {
            file
            for file in before.difference(request.files)
            if not sent.isdisjoint([file, *map(str, Path(file).parents)])
        }
        for file in map(_mirrored, lost):
            with suppress(OSError):
                file.unlink()
                os.removedirs(file.parent)
        ledger.with_suffix(".draft").write_bytes(names.dump_json(before.union(request.files) - lost))
        ledger.with_suffix(".draft").replace(ledger)


def _tables_of(request: Request) -> dict[str, StoredTables]:
    """By spec. A study that crashes leaves an earlier one's, which must not pass for its own."""
    from study.session.naming import Owner
    from study.spec.reader import read
    from study.store.filesystem import Folder, modified

    names: list[str] = []
    studies = {}
    for spec in request.specs:
        with suppress(StudyError):  # which the study reports
            document = read(spec, request.overrides)
            names.append(Owner(Path(spec)).free_name(document, names))
            folder = Folder(document.spec.storage) / names[-1]
            if manifest := folder.listing("").get("study.parquet"):
                place = os.path.normpath(folder.root) if folder.is_local else folder.url
                studies[spec] = StoredTables(place, modified(manifest))
    return studies


if __name__ == "__main__":
    action, name = sys.argv[1:]
    sys.exit(0 if getattr(Job(name), action)() else NO)
