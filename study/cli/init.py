"""Copy the shipped specs into a folder, to run or to start from."""

import argparse
import shlex
import shutil
from pathlib import Path

from study import cli
from study.errors import StudyError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="FOLDER", nargs="?", default="ablations", help="default: ablations")


def main(args: argparse.Namespace) -> int:
    shipped, folder = Path(__file__).parents[1] / "ablations", Path(args.folder)
    files = {file: folder / file.relative_to(shipped) for file in shipped.rglob("*.yaml")}
    new = {file: copy for file, copy in files.items() if not copy.exists()}
    try:
        for file, copy in new.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)
    except OSError as error:
        raise StudyError(f"cannot write {error.filename}: {error.strerror}") from error
    kept = f"; kept your {len(files) - len(new)}" if len(new) < len(files) else ""
    cli.console().print(
        f"Wrote {len(new)} specs to {folder}{kept}. Try: study run {shlex.quote(str(folder / 'demo.yaml'))}"
    )
    return 0
