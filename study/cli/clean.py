"""Free the runs that no study refers to. To let go of a study, delete its folder first."""

import argparse

from study import cli


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("storage", metavar="STORAGE", nargs="?", default="results", help="default: results")
    parser.add_argument("--dry-run", action="store_true", help="only say what would be freed")


def main(args: argparse.Namespace) -> int:
    from study.store.cache import RunStore
    from study.store.clean import unused
    from study.store.filesystem import Folder

    store = RunStore(Folder(args.storage))
    files = unused(store)
    if not args.dry_run:
        store.folder.remove(list(files))
    runs = sum(name.startswith(("runs/", "searches/")) for name in files)
    cli.console().print(
        f"{'Would free' if args.dry_run else 'Freed'} {runs} runs, {sum(files.values()) / 1e6:.1f} MB"
    )
    return 0
