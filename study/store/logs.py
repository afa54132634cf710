"""The output of finished runs."""

import re
from collections.abc import Sequence

from study.store.filesystem import Folder
from study.store.runs import RunStore, path_of


def read_logs(study_dir: str, records: Sequence[str], last_bytes: int | None = None) -> dict[str, str]:
    """Those that there are. A moved folder has only its own copies; a running or remote one lacks most."""
    records = [record for record in records if re.fullmatch(r"[\w-]+", record)]
    found = dict(
        zip(
            records,
            Folder(study_dir).read_all([f"logs/{each}.log" for each in records], last_bytes),
            strict=True,
        )
    )
    missing = [record for record in records if found[record] is None]
    stored = RunStore.beside(study_dir).folder.read_all(
        [f"{path_of(each)}.log" for each in missing], last_bytes
    )
    found.update(zip(missing, stored, strict=True))
    return {record: content.decode(errors="replace") for record, content in found.items() if content}
