"""What release 0.1 stored. Its tables open as they are; its runs are read only for their artifacts."""

import json
from contextlib import suppress

from study.store.filesystem import Folder

SECTIONS = ("runs", "artifacts", "checkpoints", "searches", "studies")  # of .store; format 2 uses none of them


def artifacts_name(store: Folder, run_id: str) -> str:
    """The archive's path within the store, or nothing where the run left no files."""
    with suppress(ValueError):
        if archive := json.loads(store.read(f"runs/{run_id}.json") or "{}").get("artifacts"):
            return f"artifacts/{archive}"
    return ""
