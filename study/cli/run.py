"""Train what studies lack, write their tables and report, and print their gains. Running it again resumes."""

import argparse
from pathlib import Path

from study import cli


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_study_arguments(parser)
    parser.add_argument(
        "--dry-run", action="store_true", help="print the plan and what is cached; train nothing"
    )
    parser.add_argument("--debug", action="store_true", help="do one run on this terminal, where pdb works")
    parser.add_argument(
        "--address",
        help="the Ray to use: auto, host:port or local (default: RAY_ADDRESS, or auto on a head that `ray up` started)",
    )


def add_study_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("spec", metavar="SPEC", help="a YAML file; several share one start and one report")
    parser.add_argument(
        "more",
        metavar="SPEC|key=value",
        nargs="*",
        default=[],
        help="such as seeds=3 or train.lr=1e-3, for every spec",
    )
    cache = parser.add_mutually_exclusive_group()
    cache.add_argument("--force", action="store_true", help="train again what is cached")
    cache.add_argument(
        "--keep-cached",
        action="store_true",
        help="keep cached runs through a change of code or libraries; one run is trained again to check",
    )


def main(args: argparse.Namespace) -> int:
    from study.session import invocation, keep_cached
    from study.session.training import Training
    from study.support.files import files_pinned

    specs, overrides = specs_and_overrides(args)
    with files_pinned():
        sessions = invocation.open_sessions(specs, overrides, cli.console(), force=args.force)
        if args.dry_run:
            from study.cli.dry_run import print_plan

            for session in sessions:
                if args.keep_cached:
                    keep_cached.declare(session)
                session.look_up()
                print_plan(session)
            return 0
        if args.debug:
            from study.session.debug import debug

            return int(not all(map(debug, sessions)))
        try:
            tables = invocation.train(sessions, Training(args.address), args.keep_cached)
        except KeyboardInterrupt as interrupt:
            again = "run it again without --force" if args.force else "run it again"
            raise KeyboardInterrupt(f"Finished runs are kept; {again} to resume.") from interrupt
    return invocation.present(sessions, tables)


def specs_and_overrides(args: argparse.Namespace) -> tuple[list[str], list[str]]:
    specs = list(dict.fromkeys([args.spec, *filter(_is_spec, args.more)]))
    return specs, [word for word in args.more if not _is_spec(word)]


def _is_spec(word: str) -> bool:
    return Path(word).suffix.lower() in (".yaml", ".yml", ".json") and (
        "=" not in word or Path(word).is_file()
    )
