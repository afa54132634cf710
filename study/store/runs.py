"""The run store: the only record of what has been trained, shared by all studies of one storage.

.store/results/<run>/<version>.json         a result; writing it is the commit
.store/results/<run>/<version>.log          its output
.store/results/<run>/<version>.<hash>.npz   its values for each example
.store/results/<run>/artifacts.<random>.zip its artifacts
.store/unfinished/<run>.json, .<random>.zip the latest checkpoint of a run
.store/journals/<search>/<record>.json      a search's trials
.store/claims/<study>.json                  what a study asks for
.store/indexes/<study>.json.gz              on S3, copies of a large study's records

A new result never replaces one from other code or files, or one from before a `--force`.
Workers write the archives, each under a name of its own. Only the driver writes what makes them count.
"""

import hashlib
import json
import logging
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import ValidationError

from study.errors import StudyError
from study.store import format_1, index
from study.store.events import Attachment
from study.store.filesystem import Folder, check_format
from study.store.records import FORMAT, Checkpoint, JournalEntry, Record, Stored
from study.support.files import build_once, cache_folder, digest

ARTIFACTS = "artifacts."  # how the name of their archive begins
LISTED_ONE_BY_ONE = 32  # for more runs than this, a remote store is listed as a whole
Files = Mapping[str, Mapping[str, Any]]  # fsspec's details, by the path within the store
log = logging.getLogger("study")


class RunStore:
    def __init__(self, storage: Folder, study: str = "") -> None:
        """Given a study's name, it reads through that study's index."""
        self.storage, self.study = storage, study
        self.folder = storage / ".store"

    @classmethod
    def beside(cls, study_dir: str | Path) -> RunStore:
        """The store of a study's folder, which may have been renamed or moved since."""
        if "://" in str(study_dir):
            return cls(Folder(str(study_dir).rstrip("/").rpartition("/")[0]))
        folder = Path(study_dir).expanduser().resolve()
        places = (place for place in [*folder.parents, Path("results")] if (place / ".store").is_dir())
        return cls(Folder(str(next(places, folder.parent))))

    def results(self, runs: Sequence[str]) -> dict[str, list[Record]]:
        """Each run's results whose files are whole."""
        files = self._files(runs)
        found: dict[str, list[Record]] = {}
        for record in self._records([name for name in files if name.endswith(".json")], files):
            if self._is_whole(record, files):
                found.setdefault(record.run, []).append(record)
        return found

    def read(self, record_ids: Sequence[str], renew_index: bool = False) -> dict[str, Record]:
        names = [f"{path_of(record_id)}.json" for record_id in record_ids]
        files = self._files(list(runs_of(record_ids))) if self._uses_index(names) else {}
        return {record.id: record for record in self._records(names, files, renew_index)}

    def commit(self, record: Record, output: str, examples: bytes = b"") -> None:
        durable = record.seconds > 1  # waiting for the disk would cost more than training again
        place = path_of(record.id)
        record = record.model_copy(update={"examples": self._attach_examples(place, examples, durable)})
        self.folder.write(f"{place}.log", output.encode(errors="replace"))
        self.folder.write(f"{place}.json", record.model_dump_json().encode(), durable)

    def examples(self, records: Sequence[Record]) -> list[bytes]:
        names = [f"results/{record.run}/{record.examples.name}" for record in records if record.examples]
        contents = iter(self.folder.read_all(names))
        return [(next(contents) or b"missing") if record.examples else b"" for record in records]

    def artifacts(self, record_id: str) -> Path:
        """A local folder with the files that a finished run left."""
        if record := self.read([record_id]).get(record_id):
            name = self.artifacts_name(record)
        elif not (name := format_1.artifacts_name(self.folder, record_id)):
            raise self._no_files(record_id)
        return unpacked(name, self.folder.download, self.folder.set_aside)

    def artifacts_name(self, record: Record) -> str:
        """Their archive's path within the store."""
        if not record.artifacts:
            raise self._no_files(record.id)
        return f"results/{record.run}/{record.artifacts.name}"

    def checkpoints(self) -> dict[str, Checkpoint]:
        """By run."""
        names = [name for name in self.folder.listing("unfinished") if name.endswith(".json")]
        found = zip(names, self.parse_all(Checkpoint, [f"unfinished/{name}" for name in names]), strict=True)
        return {name.removesuffix(".json"): checkpoint for name, checkpoint in found if checkpoint}

    def checkpoint_name(self, run: str) -> str:
        """Its archive's path within the store, or nothing where the run has none."""
        [checkpoint] = self.parse_all(Checkpoint, [f"unfinished/{run}.json"])
        return f"unfinished/{checkpoint.content.name}" if checkpoint else ""

    def write_checkpoint(self, run: str, checkpoint: Checkpoint) -> None:
        earlier = self.checkpoint_name(run)
        self.folder.write(f"unfinished/{run}.json", checkpoint.model_dump_json().encode(), durable=True)
        if earlier:
            self.folder.remove([earlier])

    def remove_checkpoint(self, run: str) -> None:
        if archive := self.checkpoint_name(run):
            self.folder.remove([f"unfinished/{run}.json", archive])

    def journal(self, search: str, known: Collection[str] = ()) -> list[JournalEntry]:
        """Its entries, less those for the `known` records."""
        names = (name for name in self.folder.listing(f"journals/{search}") if name.endswith(".json"))
        new = [f"journals/{search}/{name}" for name in names if name.removesuffix(".json") not in known]
        return [entry for entry in self.parse_all(JournalEntry, new) if entry]

    def add_to_journal(self, search: str, entry: JournalEntry) -> None:
        self.folder.write(f"journals/{search}/{entry.record}.json", entry.model_dump_json().encode())

    def parse_all[StoredKind: Stored](
        self, kind: type[StoredKind], names: Sequence[str]
    ) -> list[StoredKind | None]:
        contents = self.folder.read_all(names)
        return [
            parse(kind, content, f"{self.folder.url}/{name}")
            for name, content in zip(names, contents, strict=True)
        ]

    def _no_files(self, record_id: str) -> StudyError:
        return StudyError(f"{self.storage.url} holds no files of run {record_id}")

    def _uses_index(self, names: Sequence[str]) -> bool:
        return bool(self.study) and self.folder.is_s3 and len(names) >= index.LEAST_RECORDS

    def _records(self, names: Sequence[str], files: Files, renew_index: bool = False) -> list[Record]:
        """Those that are there and can be read."""
        if not self._uses_index(names):
            return list(filter(None, self.parse_all(Record, names)))
        tags = {name: files[name]["ETag"] for name in names if name in files}
        contents = index.read_through(self.folder, self.study, tags, renew_index)
        records = (parse(Record, contents[name], f"{self.folder.url}/{name}") for name in tags)
        return list(filter(None, records))

    def _files(self, runs: Sequence[str]) -> Files:
        if not self.folder.is_local and len(runs) > LISTED_ONE_BY_ONE:
            wanted = set(runs)
            files = self.folder.files("results").items()
            return {f"results/{name}": entry for name, entry in files if name.partition("/")[0] in wanted}
        listings = zip(runs, self.folder.listings([f"results/{run}" for run in runs]), strict=True)
        return {
            f"results/{run}/{name}": entry for run, listing in listings for name, entry in listing.items()
        }

    def _is_whole(self, record: Record, files: Files) -> bool:
        sizes = {f"results/{record.run}/{each.name}": each.size for each in record.attachments}
        if all(name in files and files[name]["size"] == size for name, size in sizes.items()):
            return True
        log.warning("A file of run %s is missing or damaged, so that result no longer counts.", record.id)
        return False

    def _attach_examples(self, place: str, content: bytes, durable: bool) -> Attachment | None:
        """Named by its content, so that two studies that finish one run at once cannot mix their files."""
        if not content:
            return None
        name = f"{place}.{hashlib.sha256(content).hexdigest()[:12]}.npz"
        self.folder.write(name, content, durable)
        return Attachment(name=name.rpartition("/")[2], size=len(content))


def unpacked(name: str, download: Callable[[str, Path], None], set_aside: Callable[[str], None]) -> Path:
    """A run's artifacts in this machine's cache, where they are fetched once."""
    from study.store.archive import UNREADABLE, unpack

    def fetch(draft: Path) -> None:
        with TemporaryDirectory(dir=draft.parent) as scratch:
            download(name, archive := Path(scratch, "artifacts.zip"))
            try:
                unpack(archive, draft)
            except UNREADABLE:
                set_aside(name)
                raise StudyError(
                    f"the artifacts in .store/{name} are missing or damaged; run the study again to retrain their run"
                ) from None

    return build_once(cache_folder() / "artifacts" / digest(name), fetch)


def new_artifacts_name(run: str) -> str:
    return f"results/{run}/{ARTIFACTS}{uuid.uuid4().hex[:12]}.zip"


def new_checkpoint_name(run: str) -> str:
    return f"unfinished/{run}.{uuid.uuid4().hex[:12]}.zip"


def path_of(record_id: str) -> str:
    """Within the store, and without a suffix."""
    return f"results/{record_id.replace('-', '/')}"


def parse[StoredKind: Stored](kind: type[StoredKind], content: bytes | None, where: str) -> StoredKind | None:
    """A file that a power cut or a full disk left unreadable counts as missing."""
    if content is None:
        return None
    try:
        stored = kind.model_validate_json(content)
    except ValidationError:
        with suppress(ValueError, AttributeError):
            check_format(json.loads(content).get("format", FORMAT), FORMAT, where)
        log.warning("%s is damaged, so it counts as missing.", where)
        return None
    check_format(stored.format, FORMAT, where)
    return stored


def runs_of(record_ids: Iterable[str]) -> set[str]:
    return {record_id.partition("-")[0] for record_id in record_ids}
