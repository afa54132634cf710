"""The run store: the only record of what has been trained, shared by all studies of one storage.

.store/runs/<id>.json                 a finished run; writing it is the commit
.store/artifacts/<id>.<hash>.zip      written before the record that names it
.store/checkpoints/<id>.zip           the latest of an unfinished run
.store/searches/<journal>/<id>.json   a trial
.store/studies/<name>.json            a study's claim
"""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from pydantic import ValidationError
from pydantic_core import from_json

from study.errors import StudyError
from study.store.archive import unpack
from study.store.filesystem import FORMAT, Folder, check_format
from study.store.records import Claim, Record
from study.support.files import build_once, cache_folder


class RunStore:
    def __init__(self, storage: Folder) -> None:
        self.storage = storage
        self.folder = storage / ".store"

    def read(self, run_ids: Sequence[str]) -> dict[str, Record]:
        records = map(self._parse, self.folder.read_all([_record_name(run_id) for run_id in run_ids]))
        return {record.run_id: record for record in records if record}

    def journal(self, search: str, known: Collection[str] = ()) -> dict[str, Record]:
        names = (name for name in self.folder.listing(f"searches/{search}") if name.endswith(".json"))
        run_ids = (f"{search}-{name.removesuffix('.json')}" for name in names)
        return self.read([run_id for run_id in run_ids if run_id not in known])

    def commit(self, record: Record, artifacts: bytes = b"") -> None:
        durable = record.seconds > 1  # waiting for the disk would cost more than training again
        replaced = self.read([record.run_id]).get(record.run_id) if artifacts else None
        if artifacts:
            record.artifacts = f"{record.run_id}.{hashlib.sha256(artifacts).hexdigest()[:12]}.zip"
            self.folder.write(f"artifacts/{record.artifacts}", artifacts, durable)
        self.folder.write(_record_name(record.run_id), record.model_dump_json().encode(), durable)
        if replaced and replaced.artifacts not in ("", record.artifacts):
            self.folder.remove([f"artifacts/{replaced.artifacts}"])

    def artifacts(self, run_id: str) -> Path:
        """A local folder with the files that a finished run left."""
        record = self.read([run_id]).get(run_id)
        if record is None or not record.artifacts:
            raise StudyError(f"{self.storage.url} holds no files of run {run_id}; run the study again")

        def fetch(draft: Path) -> None:
            content = self.folder.read(f"artifacts/{record.artifacts}")
            if content is None:
                raise StudyError(f"the files of run {run_id} are missing; run the study again with --force")
            unpack(content, draft)

        return build_once(cache_folder() / "artifacts" / record.artifacts.removesuffix(".zip"), fetch)

    def checkpointed(self) -> set[str]:
        return {
            name.removesuffix(".zip") for name in self.folder.listing("checkpoints") if name.endswith(".zip")
        }

    def read_checkpoint(self, run_id: str) -> bytes:
        return self.folder.read(f"checkpoints/{run_id}.zip") or b""

    def write_checkpoint(self, run_id: str, content: bytes) -> None:
        self.folder.write(f"checkpoints/{run_id}.zip", content, durable=True)

    def remove_checkpoints(self, run_ids: Iterable[str]) -> None:
        self.folder.remove([f"checkpoints/{run_id}.zip" for run_id in run_ids])

    def forget(self, run_ids: Sequence[str]) -> None:
        records = self.read(run_ids)
        self.folder.remove([_record_name(run_id) for run_id in records])
        self.folder.remove(
            [f"artifacts/{record.artifacts}" for record in records.values() if record.artifacts]
        )

    def read_claim(self, study: str) -> Claim:
        return Claim.model_validate_json(self.folder.read(f"studies/{study}.json") or "{}")

    def write_claim(self, study: str, claim: Claim) -> None:
        self.folder.write(f"studies/{study}.json", claim.model_dump_json().encode(), durable=True)

    def _parse(self, content: bytes | None) -> Record | None:
        """A record that a power cut left unreadable counts as missing."""
        try:
            record = Record.model_validate_json(content) if content else None
        except ValidationError as error:
            if content and error.errors()[0]["type"] != "json_invalid":
                check_format(from_json(content).get("format", FORMAT), self.storage.url)
            return None
        check_format(record.format if record else FORMAT, self.storage.url)
        return record


def _record_name(run_id: str) -> str:
    search, _, name = run_id.rpartition("-")
    return f"searches/{search}/{name}.json" if search else f"runs/{name}.json"
