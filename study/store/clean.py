"""Which of a store's files no study needs, and why."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from study.errors import StudyError, suggest
from study.store import format_1, index, multipart, outline
from study.store.claims import Demand, read_claim
from study.store.filesystem import ABANDONED_SECONDS, Folder, modified
from study.store.runs import ARTIFACTS, RunStore, runs_of

FOLDER_DEPTH = 4  # how far below the storage a study's folder may have been moved

REPLACED = "results that newer ones replaced, after a change or --force"
UNASKED = "results that no spec asks for any more"
CHECKPOINTS = "checkpoints of runs that no spec asks for any more"
BOOKKEEPING = "journals, claims and indexes that no spec asks for any more"
DRAFTS = "drafts of writes that never finished"
OLD_FORMAT = "files of format 1"


@dataclass
class Survey:
    unneeded: dict[str, dict[str, int]] = field(
        default_factory=lambda: defaultdict(dict)
    )  # sizes by reason, path
    folderless: list[str] = field(default_factory=list)  # studies that are kept though their folder is gone
    uploads: list[multipart.Upload] = field(default_factory=list)  # abandoned halfway
    old_format_bytes: int = 0  # that are kept


def survey(store: RunStore, forget: Collection[str] = (), old_format: bool = False) -> Survey:
    """Paths are within the storage. A forgotten study keeps only what a folder still refers to."""
    files = store.folder.files("")
    if not files:
        raise StudyError(f"{store.storage.url} holds no runs; give the folder that a spec names as `storage`")
    claimed = [name[len("claims/") : -len(".json")] for name in files if _is_claim(name)]
    for name in forget:
        if name not in claimed:
            raise StudyError(f"--forget: {store.storage.url} has no study {name}; {suggest(name, claimed)}")
    remembered = [name for name in claimed if name not in forget]
    folders = dict(_study_folders(store.storage, "", FOLDER_DEPTH))
    needs = _Needs(store, remembered, folders, files)
    found = Survey(folderless=[name for name in remembered if name not in folders])
    for name, entry in files.items():
        if name.partition("/")[0] in format_1.SECTIONS and not old_format:
            found.old_format_bytes += entry["size"]
        elif reason := needs.reason_to_free(name, entry):
            found.unneeded[reason][f".store/{name}"] = entry["size"]
    for upload in multipart.unfinished(store.folder):
        if time.time() - upload.touched > ABANDONED_SECONDS:
            found.uploads.append(upload)
    for place, listing in folders.items():
        for name, entry in listing.items():
            if name.endswith(".draft") and _is_old(entry):
                found.unneeded[DRAFTS][f"{place}/{name}"] = entry["size"]
    return found


class _Needs:
    def __init__(
        self, store: RunStore, studies: list[str], folders: Collection[str], files: Collection[str]
    ) -> None:
        demands = [demand for name in studies for demand in _demands(store, name)]
        self.studies = studies
        self.runs = {run for demand in demands for run in demand.runs}
        self.searches = {search for demand in demands for search in demand.searches}
        self.records = {record for demand in demands for record in demand.records}
        self.records.update(record for place in folders for record in _records_of(store.storage / place))
        unfinished = [demand for demand in demands if demand.unfinished_since is not None]
        for search in {search for demand in unfinished for search in demand.searches}:
            self.records.update(entry.record for entry in store.journal(search))
        self.running_since = min((each.unfinished_since or 0 for each in unfinished), default=float("inf"))
        self.runs_with_results = runs_of(self.records)
        results = [
            path.split("/")[1:] for path in files if path.startswith("results/") and path.count("/") == 2
        ]
        with_artifacts = {run for run, name in results if name.startswith(ARTIFACTS)}
        owners = {
            f"{run}-{name.removesuffix('.json')}"
            for run, name in results
            if run in with_artifacts and name.endswith(".json")
        }
        records = store.read(sorted(self.records | owners))
        self.readable = records.keys()
        self.with_damage = runs_of(owners & self.records - self.readable)
        self.owners = {
            (record.run, each.name): record.id for record in records.values() for each in record.attachments
        }
        self.checkpoints = store.checkpoints()

    def reason_to_free(self, path: str, entry: dict[str, Any]) -> str:
        section, *_, name = parts = ["", path] if "/" not in path else path.split("/")
        if name.endswith(".draft"):
            return DRAFTS if _is_old(entry) else ""
        if section in format_1.SECTIONS:
            return OLD_FORMAT
        if modified(entry) >= self.running_since and not _is_old(entry):
            return ""  # a running study may be about to claim it
        if section == "results" and len(parts) == 3:
            return self._reason_for_result(parts[1], name, entry)
        if section == "unfinished":
            return self._reason_for_checkpoint(name, entry)
        if section == "journals":
            is_needed = parts[1] in self.searches and name.removesuffix(".json") in self.records
            return "" if is_needed else BOOKKEEPING
        if section == index.SECTION:
            return "" if name.removesuffix(index.SUFFIX) in self.studies else BOOKKEEPING
        return BOOKKEEPING if _is_claim(path) and name.removesuffix(".json") not in self.studies else ""

    def _reason_for_result(self, run: str, name: str, entry: dict[str, Any]) -> str:
        record = self.owners.get((run, name), f"{run}-{name.partition('.')[0]}")
        if (run, name) not in self.owners and not name.endswith((".json", ".log")):
            is_stray = run not in self.with_damage if name.startswith(ARTIFACTS) else record in self.readable
            if is_stray:
                return DRAFTS if _is_old(entry) else ""
            if name.startswith(ARTIFACTS):
                return ""  # a record that a study needs cannot be read, and may be its owner
        if record in self.records or run in self.runs:
            return ""
        return REPLACED if run in self.runs_with_results else UNASKED

    def _reason_for_checkpoint(self, name: str, entry: dict[str, Any]) -> str:
        run = name.partition(".")[0]
        checkpoint = self.checkpoints.get(run)
        if not checkpoint or name not in (f"{run}.json", checkpoint.content.name):
            return DRAFTS if _is_old(entry) else ""
        return "" if run in self.runs or checkpoint.search in self.searches else CHECKPOINTS


def _demands(store: RunStore, study: str) -> list[Demand]:
    claim = read_claim(store, study)
    if claim is None:
        raise StudyError(
            f"cannot tell what {study} needs; run it again, which rebuilds its claim, or add --forget {study}"
        )
    return list(claim.demands.values())


def _study_folders(
    storage: Folder, place: str, depth: int
) -> Iterator[tuple[str, dict[str, dict[str, Any]]]]:
    listing = storage.listing(place)
    if place and (outline.FILE in listing or "runs.parquet" in listing):
        yield place, listing
        return
    for name, entry in listing.items():
        if entry["type"] == "directory" and name != ".store" and depth:
            yield from _study_folders(storage, f"{place}/{name}".lstrip("/"), depth - 1)


def _records_of(folder: Folder) -> list[str]:
    if found := outline.read_outline(folder):
        return found.records
    try:
        table = pq.read_table(pa.BufferReader(folder.read("runs.parquet") or b""), columns=["run_id"])
    except pa.ArrowException, OSError:
        raise StudyError(
            f"cannot tell what {folder.url} refers to; run its study again, or delete it"
        ) from None
    return list(filter(None, table["run_id"].to_pylist()))


def _is_claim(path: str) -> bool:
    return path.startswith("claims/") and path.endswith(".json")


def _is_old(entry: dict[str, Any]) -> bool:
    return time.time() - modified(entry) > ABANDONED_SECONDS
