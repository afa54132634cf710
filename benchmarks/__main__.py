"""Time our work beside its baseline, and print a Markdown table. Use an otherwise idle machine."""

import argparse
import os
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from study.errors import StudyError, suggest

NAMES = {
    "suite": "five ablations with search, against a Ray Tune script on the same model",
    "careful": "a tuned comparison on WikiQA, against that script with five searches of 30 trials",
    "verdicts": "false verdicts, power and winners of tuned comparisons, on real tuning tables",
    "winners": "one model's search against Optuna's default, and the cost of a proposal",
    "pruning": "the pruners, on real learning curves",
    "seeds": "adaptive seeds, against 20 fixed ones",
    "questions": "false findings and power for components, groups, folds, scoring functions and imports",
    "step": "MMN's training step, against the transcribed equations",
    "fusion": "16 seeds of MMN trained together, against one at a time; on CUDA where there is one",
    "gpu": "every model on CUDA against the CPU, then fused seeds; needs no Ray, data or download",
    "bilstm": "a Bi-LSTM epoch, against the textbook loop",
    "transformer": "fine-tuning and prediction, against CrossEncoder; needs the `benchmarks` extra",
    "empty": "1,000 empty runs, against Ray Tune",
    "scripts": "40 short runs of an untouched torch script, against xargs",
    "isolation": "what a process and a working folder of its own add to a run",
    "loads": "100,000 epochs, a million examples a run, and much output",
    "share": "the share of core time spent training, over memory.yaml",
    "commands": "--help, --dry-run and a fully cached study",
    "scale": "10,000 empty runs, beside 1,000",
    "pools": "pool search at ten times WikiQA's size",
    "driver": "the driver's cost for each run and each busy worker",
    "readers": "reading each data set, and users' files",
    "spans": "an epoch of span extraction",
    "predict": "ranking new candidates",
    "report": "building reports",
    "large": "eight runs with 1 GB checkpoints: the driver's memory and the wait; takes 40 GB of disk",
    "planning": "the requests that planning 100,000 runs makes of S3",
    "s3": "storing runs on S3; needs the `dev` extra",
}
COLUMNS = ("Work", "Ours", "Baseline", "Ratio", "Target", "Notes")


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def main() -> int:
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"  {name:13}{purpose}" for name, purpose in NAMES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", metavar="name", nargs="*", help="default: all")
    parser.add_argument("--quick", action="store_true", help="tiny budgets, only to check that they run")
    args = parser.parse_args()
    for name in args.names:
        if name not in NAMES:
            parser.error(f"no benchmark {name}; {suggest(name, NAMES)}")
    os.environ["OMP_NUM_THREADS"] = "1"  # as on a worker; read when NumPy and torch are imported
    if args.quick:
        print("Quick budgets: these figures are not measurements.\n")
    print_row(*COLUMNS)
    print_row(*("---" for _ in COLUMNS))
    failed = False
    with tempfile.TemporaryDirectory(prefix="benchmarks-") as scratch:
        for name in args.names or NAMES:
            try:
                for row in import_module(f"benchmarks.{name}").measure(Path(scratch), args.quick):
                    print_row(*row)
            except StudyError as error:
                print(f"error: {name}: {error}", file=sys.stderr)
                failed = True
    return int(failed)


if __name__ == "__main__":
    raise SystemExit(main())
