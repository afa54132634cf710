"""S3 keeps, and bills, the parts of an upload whose worker died, though no listing of files shows them."""

import logging
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from study.store.filesystem import Folder
from study.support.filesystem import explained


@dataclass(frozen=True)
class Upload:
    address: Mapping[str, str]  # its Bucket, Key and UploadId
    size: int
    touched: float  # when its latest part arrived


def unfinished(folder: Folder) -> list[Upload]:
    if not folder.is_s3:
        return []
    bucket, _, prefix = folder.root.partition("/")
    uploads = []
    with explained(folder.url):
        try:
            for listed in folder.s3_entries(
                "list_multipart_uploads", "Uploads", Bucket=bucket, Prefix=f"{prefix}/"
            ):
                address = {"Bucket": bucket, "Key": listed["Key"], "UploadId": listed["UploadId"]}
                with suppress(FileNotFoundError):  # it has just been completed
                    parts = list(folder.s3_entries("list_parts", "Parts", **address))
                    touched = max([listed["Initiated"], *(part["LastModified"] for part in parts)])
                    uploads.append(Upload(address, sum(part["Size"] for part in parts), touched.timestamp()))
        except PermissionError:
            logging.getLogger("study").warning(
                "Unfinished uploads are not looked for: that needs s3:ListBucketMultipartUploads "
                "and s3:ListMultipartUploadParts."
            )
    return uploads


def abort(folder: Folder, upload: Upload) -> None:
    with explained(folder.url), suppress(FileNotFoundError):
        folder.filesystem.call_s3("abort_multipart_upload", **upload.address)
