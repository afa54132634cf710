"""Folders as archives and arrays as bytes: how artifacts, checkpoints and per-example values travel and are stored."""

import io
import json
import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from study.support.files import files_under

Examples = Mapping[str, Mapping[str, np.ndarray]]  # by split, then metric
UNREADABLE = (zipfile.BadZipFile, EOFError, ValueError)  # what damaged bytes raise
COPIED_BYTES = 1 << 20


def pack(folder: Path, archive: Path) -> bool:
    """Writes nothing where the folder holds no file. Weights hardly compress, so nothing is compressed."""
    files = [file for file in files_under(folder) if file.is_file()]
    if not files:
        return False
    with zipfile.ZipFile(archive, "w") as packed:
        for file in files:
            entry = zipfile.ZipInfo.from_file(file, file.relative_to(folder), strict_timestamps=False)
            with file.open("rb") as source, packed.open(entry, "w") as target:
                shutil.copyfileobj(source, target, COPIED_BYTES)  # `ZipFile.write` takes 8 kB at a time
    return True


def unpack(archive: Path, folder: Path) -> None:
    """The archive is removed, so that a large one is not on the disk twice."""
    with zipfile.ZipFile(archive) as packed:
        packed.extractall(folder)
    archive.unlink()


def pack_examples(examples: Examples) -> bytes:
    """Empty where there are none. Arrays are named by position, as a metric's name may hold any letter."""
    names = [[split, metric] for split in examples for metric in examples[split]]
    buffer = io.BytesIO()
    if names:
        np.savez(buffer, *(examples[split][metric] for split, metric in names), names=json.dumps(names))
    return buffer.getvalue()


def unpack_examples(content: bytes, split: str) -> dict[str, np.ndarray]:
    if not content:
        return {}
    with np.load(io.BytesIO(content)) as arrays:
        names = enumerate(json.loads(arrays["names"].item()))
        return {metric: arrays[f"arr_{index}"] for index, (its_split, metric) in names if its_split == split}
