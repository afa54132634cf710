"""Opening a path or a URL with fsspec."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fsspec

from study.errors import StudyError

S3_HINT = "; check the bucket's name, your AWS credentials and AWS_ENDPOINT_URL"
# A small request fails fast, and its caller may try again. A large file would be lost whole with any one of its parts.
HASTY = {"retries": {"max_attempts": 1}, "connect_timeout": 5}
PERSISTENT = {"retries": {"mode": "standard", "max_attempts": 4}, "connect_timeout": 60, "read_timeout": 120}
PARTS_AT_ONCE = 8


class GivenUp(Exception):
    """Ends an upload that nobody needs any more. It is no fault of the file system's."""


def open_filesystem(url: str, for_large_files: bool = False) -> tuple[fsspec.AbstractFileSystem, str]:
    """S3 keys and endpoints come from the usual AWS variables and files, so that no spec holds a secret."""
    if "://" not in url:
        return fsspec.filesystem("file"), str(Path(url).expanduser().absolute())
    if "@" in url.split("/")[2]:
        raise StudyError("a URL must not hold credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    if not url.startswith("s3://"):
        return fsspec.url_to_fs(url)
    if not re.fullmatch(r"[\w.:-]+", bucket := url.split("/")[2]):
        raise StudyError(f"{url}: {bucket!r} cannot be a bucket's name; give your own, or a local folder")
    # A cached listing would miss what other studies write; reading a small file in parts costs extra requests.
    limits, parts = (PERSISTENT, PARTS_AT_ONCE) if for_large_files else (HASTY, 1)
    filesystem, root = fsspec.url_to_fs(
        url, use_listings_cache=False, max_concurrency=parts, config_kwargs=limits
    )
    filesystem.retries = 2
    return filesystem, root


@contextmanager
def explained(url: str) -> Iterator[None]:
    """Turn a file system's error, of whatever class its library chose, into a message for the user."""
    try:
        yield
    except StudyError, GivenUp:
        raise
    except Exception as error:
        hint = S3_HINT if url.startswith("s3://") else ""
        raise StudyError(f"cannot use {url}: {error}{hint}") from error
