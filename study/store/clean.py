"""Free what no study refers to."""

import pyarrow as pa
import pyarrow.parquet as pq

from study.errors import StudyError
from study.store.cache import RunStore


def unused(store: RunStore) -> dict[str, int]:
    """The sizes of the store's files that no study needs, by name. A study lasts as long as its folder."""
    if not store.folder.listing(""):
        raise StudyError(f"{store.storage.url} holds no runs; give the folder that a spec names as `storage`")
    studies = {name for name, entry in store.storage.listing("").items() if entry["type"] == "directory"}
    claims = [store.read_claim(name) for name in studies]
    runs = {run_id for claim in claims for run_id in claim.runs}
    searches = {search for claim in claims for search in claim.searches}
    for content in store.storage.read_all([f"{name}/runs.parquet" for name in studies]):
        if content:  # a study's folder may have been copied or renamed
            runs.update(pq.read_table(pa.BufferReader(content), columns=["run_id"])["run_id"].to_pylist())
    records = store.read(sorted(filter(None, runs)))

    def needed(section: str, name: str) -> bool:
        run_id = name.partition(".")[0]
        if section == "studies":
            return name.removesuffix(".json") in studies
        if section == "artifacts" and run_id in records:
            return name == records[run_id].artifacts
        if section == "checkpoints" and run_id in records:
            return False
        return run_id in runs or run_id.rpartition("-")[0] in searches

    old_searches = [f"searches/{name}" for name in store.folder.listing("searches") if name not in searches]
    return {
        f"{section}/{name}": entry["size"]
        for section in ["runs", "artifacts", "checkpoints", "studies", *old_searches]
        for name, entry in store.folder.listing(section).items()
        if not name.endswith(".draft") and not needed(section, name)
    }
