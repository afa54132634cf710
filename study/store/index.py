"""Copies of a large study's records in one object, so that reading them from S3 is not a request for each.

A copy counts only while a listing shows its record's ETag, so an index that is stale or lost costs only time.
"""

import gzip
import json
import zlib
from collections.abc import Mapping
from contextlib import suppress

from study.store.filesystem import Folder

SECTION, SUFFIX = "indexes", ".json.gz"
LEAST_RECORDS = 1000  # fewer take only seconds to read one by one
ANY_BYTES = "latin-1"  # a damaged record may be no text


def read_through(store: Folder, study: str, tags: Mapping[str, str], renew: bool) -> dict[str, bytes | None]:
    """The content of the files that `tags` has the ETags of. With `renew`, they become the study's index."""
    copies = dict[str, list[str]]()
    with suppress(OSError, EOFError, ValueError, zlib.error):
        copies = json.loads(gzip.decompress(store.read(_place(study)) or b""))
    contents: dict[str, bytes | None] = {
        name: text.encode(ANY_BYTES) for name, (tag, text) in copies.items() if tags.get(name) == tag
    }
    missing = [name for name in tags if name not in contents]
    contents.update(zip(missing, store.read_all(missing), strict=True))
    if renew and missing:
        write(store, study, tags, contents)
    return contents


def write(store: Folder, study: str, tags: Mapping[str, str], contents: Mapping[str, bytes | None]) -> None:
    copies = {name: [tags[name], content.decode(ANY_BYTES)] for name, content in contents.items() if content}
    store.write(_place(study), gzip.compress(json.dumps(copies).encode(), compresslevel=1))


def _place(study: str) -> str:
    return f"{SECTION}/{study}{SUFFIX}"
