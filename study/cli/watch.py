"""Serve a study's status, running curves and report to a browser on this machine, until Ctrl-C."""

import argparse
from contextlib import suppress


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY_DIR", help="a study's folder, <storage>/<name>")
    parser.add_argument("--port", type=int, default=0, help="on 127.0.0.1 (default: any that is free)")


def main(args: argparse.Namespace) -> int:
    from study.live.observer import Observer
    from study.live.server import Server

    study = Observer(args.study)
    if not study.exists:
        print(f"No study has started in {args.study} yet. The page waits for one.")
    with Server(study, args.port) as server, suppress(KeyboardInterrupt):
        print(f"Watching at http://127.0.0.1:{server.server_port}/ (Ctrl-C ends it)", flush=True)
        server.serve_forever()
    return 0
