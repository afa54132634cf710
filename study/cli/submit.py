"""Send studies to a cluster that `ray up` started, follow them, and bring back their tables and report.

A study goes on without the connection, and the same command picks it up again.
"""

import argparse
from pathlib import Path

from study import cli
from study.cli import run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("cluster", metavar="CLUSTER", help="the file that `ray up` took")
    run.add_study_arguments(parser)
    parser.add_argument(
        "--down", action="store_true", help="end every node afterwards, also if the study fails"
    )
    parser.add_argument("--stop", action="store_true", help="stop the study that the same words submitted")


def main(args: argparse.Namespace) -> int:
    from study.submit.submission import Submission

    flags = [
        flag for flag, given in {"--force": args.force, "--keep-cached": args.keep_cached}.items() if given
    ]
    submission = Submission(
        Path(args.cluster).expanduser(), *run.specs_and_overrides(args), flags, cli.console()
    )
    return submission.run(ends_cluster=args.down, stops=args.stop)
