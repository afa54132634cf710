"""What release 0.1 stored. Its tables open as they are; its runs are read only for their artifacts."""

import json
from contextlib import suppress

from study.store.filesystem import Folder

SECTIONS = (
    "runs",
    "artifacts",
    "checkpoints",
    "searches",
    "studies",
)  # of .store; format 2 uses none of them


def set_tables_aside(storage: Folder, study: str) -> str:
    """Copy a study's folder of format 1, before new tables replace its own. Returns the copy."""
    folder, aside = storage / study, storage / f"{study}-format-1"
    listing = folder.listing("")
    was_claimed = (storage / ".store").read(f"studies/{study}.json") is not None
    if not was_claimed or "study.parquet" not in listing or "outline.json" in listing or aside.listing(""):
        return ""
    aside.share(folder, {name: name for name in folder.files("")})
    return aside.url


def artifacts_name(store: Folder, run_id: str) -> str:
    """The archive's path within the store, or nothing where the run left no files."""
    with suppress(ValueError):
        if archive := json.loads(store.read(f"runs/{run_id}.json") or "{}").get("artifacts"):
            return f"artifacts/{archive}"
    return ""
