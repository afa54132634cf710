"""Folders and arrays as bytes: how artifacts, checkpoints and per-example values travel and are stored."""

import io
import json
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from study.support.files import files_under

Examples = Mapping[str, Mapping[str, np.ndarray]]  # by split, then metric
UNREADABLE = (zipfile.BadZipFile, EOFError, ValueError)  # what damaged bytes raise


def pack(folder: Path) -> bytes:
    """Empty where the folder holds no file. Weights hardly compress, so nothing is compressed."""
    buffer = io.BytesIO()
    if files := [file for file in files_under(folder) if file.is_file()]:
        with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
            for file in files:
                archive.write(file, file.relative_to(folder))
    return buffer.getvalue()


def unpack(content: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.extractall(folder)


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
