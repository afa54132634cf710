"""Print a run's output, whether it is training, finished or was cut short."""

import argparse
import signal
import sys
import time


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study", metavar="STUDY_DIR", help="a study's folder, <storage>/<name>")
    parser.add_argument("variant", metavar="VARIANT", help="or a run's id, from `study status` or the tables")
    parser.add_argument(
        "seed", metavar="SEED", nargs="?", type=int, help="default: one that is training, else the first"
    )
    parser.add_argument("--group", help="where the study has several, under `across`")
    parser.add_argument(
        "-f", "--follow", action="store_true", help="wait for the run, and print until it ends"
    )


def main(args: argparse.Namespace) -> int:
    from study.live import logs
    from study.live.observer import POLL_SECONDS, Observer
    from study.store.status import SO_FAR

    study, wanted = Observer(args.study), logs.Wanted(args.variant, args.seed, args.group)
    if args.follow and not study.exists:
        print(f"Waiting for a study to start in {args.study}", file=sys.stderr)
        while not study.exists:
            time.sleep(POLL_SECONDS)
    study.require()
    while args.follow and study.is_alive:
        # Until it has looked at the store, a study that starts again shows the runs of last time.
        if study.folder.read(SO_FAR) and logs.find(study, wanted):
            break
        time.sleep(POLL_SECONDS)
    found = logs.find(study, wanted)
    if found is None:
        hint = "; -f waits for it" if study.is_alive else ""
        print(f"That run has left no output yet{hint}.", file=sys.stderr)
        return 1
    print(f"== {found.label}", file=sys.stderr)
    try:
        for text in logs.output(study, found, args.follow):
            sys.stdout.buffer.write(text.encode(errors="replace"))
            sys.stdout.buffer.flush()
    except BrokenPipeError:  # as under `| head`: end in the quiet way of other commands
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        signal.raise_signal(signal.SIGPIPE)
    return 0
