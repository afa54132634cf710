"""The scalars in a TensorBoard event file.

The fields are taken by their numbers in TensorFlow's event.proto, summary.proto and tensor.proto, since
importing a package with those classes takes longer than a small run.
"""

import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from study.trainables.command.reading import SPLITS, Reader, Record

HEADER = struct.Struct("<QI")  # an event's length, and a checksum
CHECKSUM_BYTES = 4
LARGEST_SCALAR_EVENT = 1 << 16
EVENT_TIME, EVENT_STEP, EVENT_SUMMARY = 1, 2, 5
SUMMARY_VALUE = 1
VALUE_TAG, VALUE_FLOAT, VALUE_TENSOR = 1, 2, 8
TENSOR_TYPE, TENSOR_NUMBERS = 1, (4, 5, 6)  # as raw content, floats or doubles
FLOAT_TYPES = {1: struct.Struct("<f"), 2: struct.Struct("<d")}


def event_records(file: Path, reader: Reader) -> list[Record]:
    """One record for each scalar."""
    records: list[Record] = []
    for event in map(_fields, _small_events(file)):
        # The bits of a positive double sort as the double does.
        clocks = {"step": sum(event[EVENT_STEP]), "wall time": sum(event[EVENT_TIME])}
        values = [value for summary in event[EVENT_SUMMARY] for value in _fields(summary)[SUMMARY_VALUE]]
        for value in map(_fields, values):
            if (number := _scalar(value)) is not None:
                records.append(
                    {_name(value[VALUE_TAG][0].decode(), file.parent.name, reader): number, **clocks}
                )
    return records


def _name(tag: str, folder: str, reader: Reader) -> str:
    """Keras and add_scalars give each split a folder, with the same tags in all."""
    if reader.read:
        return f"{folder}/{tag}" if f"{folder}/{tag}" in reader.read.values() else tag
    split = folder.removeprefix(f"{tag.replace('/', '_')}_")
    is_named_by_folder = split in SPLITS and tag.partition("/")[0] not in SPLITS
    return f"{split}/{tag}" if is_named_by_folder else tag


def _small_events(file: Path) -> Iterator[bytes]:
    size = file.stat().st_size
    with file.open("rb") as stream:
        while len(header := stream.read(HEADER.size)) == HEADER.size:
            length, _ = HEADER.unpack(header)
            if (end := stream.tell() + length + CHECKSUM_BYTES) > size:
                return  # still being written
            if length <= LARGEST_SCALAR_EVENT:
                yield stream.read(length)
            stream.seek(end)


def _fields(message: bytes) -> dict[int, list[Any]]:
    fields = defaultdict(list)
    for field in UnknownFieldSet(Empty.FromString(message)):
        fields[field.field_number].append(field.data)
    return fields


def _scalar(value: dict[int, list[Any]]) -> float | None:
    for bits in value[VALUE_FLOAT]:
        return struct.unpack("<f", struct.pack("<I", bits))[0]
    for tensor in map(_fields, value[VALUE_TENSOR]):  # how TensorFlow 2 writes a scalar
        layout = FLOAT_TYPES.get(sum(tensor[TENSOR_TYPE]))
        content = b"".join(part for number in TENSOR_NUMBERS for part in tensor[number])
        if layout and len(content) == layout.size:
            return layout.unpack(content)[0]
    return None
