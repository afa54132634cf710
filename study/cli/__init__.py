"""The `study` command. Each subcommand is a module with `add_arguments` and `main`."""

import argparse
import atexit
import gc
import signal
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING

from study.errors import StudyError
from study.support.interrupts import interrupted_by

if TYPE_CHECKING:
    from rich.console import Console

COMMANDS = {
    "run": ("study.cli.run", "run studies, or what is missing of them"),
    "submit": ("study.cli.submit", "run studies on a cluster, and bring back the report"),
    "status": ("study.cli.status", "say what trains, what waits, and the gains so far"),
    "logs": ("study.cli.logs", "print a run's output, also while it trains"),
    "watch": ("study.cli.watch", "follow a study in a browser"),
    "report": ("study.cli.report", "rebuild or join reports from the tables"),
    "import": ("study.cli.import_runs", "make tables and a report from runs made elsewhere"),
    "predict": ("study.cli.predict", "use a study's best model on new questions"),
    "init": ("study.cli.init", "copy the shipped specs into a folder"),
    "schema": ("study.cli.schema", "print the JSON Schema of a spec"),
    "clean": ("study.cli.clean", "free the runs that no study needs"),
}


def console() -> Console:
    """Prints users' text as it is."""
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def _skip_last_collection() -> None:
    """It takes half a second. But Triton, which comes with torch, would list what is left as leaks."""
    if "triton" not in sys.modules:
        gc.freeze()


def main(argv: Sequence[str] | None = None, command: str | None = None) -> int:
    """Exits with 0 when done, 1 if some runs failed, 2 for bad input and 130 if interrupted."""
    words = list(sys.argv[1:] if argv is None else argv)
    if command is None:
        listing = "\n".join(f"  {name:9}{purpose}" for name, (_, purpose) in COMMANDS.items())
        chooser = argparse.ArgumentParser(
            "study", epilog=listing, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        chooser.add_argument("command", choices=COMMANDS)
        command, words = chooser.parse_args(words[:1] or ["--help"]).command, words[1:]
    atexit.register(_skip_last_collection)
    module = import_module(COMMANDS[command][0])
    parser = argparse.ArgumentParser(f"study {command}", description=module.__doc__)
    module.add_arguments(parser)
    try:
        with interrupted_by(signal.SIGTERM, signal.SIGHUP):
            return module.main(parser.parse_intermixed_args(words))
    except StudyError as error:
        from study.support.masking import masked_text

        print(f"error: {masked_text(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt as interrupt:
        with suppress(OSError):  # the terminal may be gone
            print(f"Interrupted. {interrupt}".strip(), file=sys.stderr)
        return 130
