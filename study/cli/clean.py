"""List the stored runs that no study needs, and free them if you agree."""

import argparse
import shlex
from typing import TYPE_CHECKING

from study import cli
from study.errors import StudyError

if TYPE_CHECKING:
    from study.store.clean import Survey


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("storage", metavar="STORAGE", nargs="?", default="results", help="default: results")
    parser.add_argument("--dry-run", action="store_true", help="only list what would be freed")
    parser.add_argument("--yes", action="store_true", help="free it without asking")
    parser.add_argument(
        "--forget",
        metavar="STUDY",
        action="append",
        default=[],
        help="also free what this study asked for, but for the runs that a folder in the storage refers to",
    )
    parser.add_argument("--format-1", action="store_true", help="also free all that release 0.1 stored")


def main(args: argparse.Namespace) -> int:
    from study.store import multipart
    from study.store.clean import survey
    from study.store.filesystem import Folder
    from study.store.runs import RunStore

    console, store = cli.console(), RunStore(Folder(args.storage))
    found = survey(store, args.forget, args.format_1)
    console.print("\n".join(_listing(found)))
    if args.dry_run or not (found.unneeded or found.uploads):
        return 0
    if not args.yes:
        if not _agrees():
            console.print("Nothing was freed.")
            return 0
        later = _sizes(survey(store, args.forget, args.format_1))  # a study may have started meanwhile
        found.unneeded = {"": {name: size for name, size in _sizes(found).items() if name in later}}
    sizes = _sizes(found)
    store.storage.remove(list(sizes))
    store.folder.remove_empty_folders("results")
    store.folder.remove_empty_folders("journals")
    for upload in found.uploads:
        multipart.abort(store.folder, upload)
    console.print(f"Freed {_megabytes(sum(sizes.values()) + sum(upload.size for upload in found.uploads))}.")
    return 0


def _listing(found: Survey) -> list[str]:
    lines = ["To free:" if found.unneeded or found.uploads else "Nothing to free."]
    for reason, sizes in found.unneeded.items():
        count = sum(name.endswith(".json") for name in sizes) or len(sizes)
        lines.append(f"  {_megabytes(sum(sizes.values())):>11}  {reason}: {count:,}")
    if found.uploads:
        size = sum(upload.size for upload in found.uploads)
        lines.append(f"  {_megabytes(size):>11}  uploads that stopped halfway: {len(found.uploads):,}")
    lines += (
        f"Kept: the runs of {name}, whose folder was moved or deleted. --forget {shlex.quote(name)} frees them."
        for name in found.folderless
    )
    if found.old_format_bytes:
        lines.append(
            f"Kept: {_megabytes(found.old_format_bytes)} that release 0.1 stored. --format-1 frees them."
        )
    return lines


def _agrees() -> bool:
    try:
        return input("Free these for good? [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        raise StudyError("nothing was freed, as there is nobody to ask; add --yes") from None


def _sizes(found: Survey) -> dict[str, int]:
    return {name: size for sizes in found.unneeded.values() for name, size in sizes.items()}


def _megabytes(size: int) -> str:
    return f"{size / 1e6:,.1f} MB"
