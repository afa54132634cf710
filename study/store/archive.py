"""A folder as the bytes of a zip file: how artifacts and checkpoints travel and are stored."""

import io
import zipfile
from pathlib import Path

from study.support.files import files_under


def pack(folder: Path) -> bytes:
    """Empty where the folder holds no file. Weights hardly compress, so nothing is compressed."""
    buffer = io.BytesIO()
    if files := files_under(folder):
        with zipfile.ZipFile(buffer, "w", strict_timestamps=False) as archive:
            for file in files:
                archive.write(file, file.relative_to(folder))
    return buffer.getvalue()


def unpack(content: bytes, folder: Path) -> None:
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        archive.extractall(folder)
