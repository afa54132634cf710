"""Short runs of an untouched torch script, through `command:` and through xargs."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import study
from benchmarks.timing import ROOT, Desk, Row, medians, speedup
from study.errors import StudyError

EXAMPLE = ROOT / "docs/examples/argparse"
SEEDS, QUICK_SEEDS = 20, 2
FLAGS = {"full": "", "linear": "--linear"}  # the example's variants

Scores = dict[tuple[str, int], tuple[float, float]]  # best dev loss and test accuracy, by variant and seed


def through_a_study(scratch: Path, seeds: int) -> tuple[float, Scores]:
    desk = Desk(scratch)
    shutil.copytree(EXAMPLE, desk.folder / "project")
    seconds = desk.run("study.run", "project/argparse.yaml", f"seeds={seeds}").seconds
    runs = study.load(desk.folder / "results/argparse").runs
    return seconds, {(run.variant, run.seed): (run.dev_loss, run.test_accuracy) for run in runs.itertuples()}


def through_xargs(scratch: Path, seeds: int) -> tuple[float, Scores]:
    folder = Desk(scratch).folder
    runs = {(variant, seed): folder / f"{variant}-{seed}" for variant in FLAGS for seed in range(seeds)}
    for out in runs.values():
        out.mkdir()
    lines = [f"{out.name} --seed {seed} {FLAGS[variant]}".strip() for (variant, seed), out in runs.items()]
    # Each run's output goes to a file of its own, as it does in a study.
    one_run = ["bash", "-c", 'exec "$0" "$1" --out "${@:2}" > "$2/log"', sys.executable, EXAMPLE / "train.py"]
    cores = str(len(os.sched_getaffinity(0)))
    start = time.monotonic()
    subprocess.run(
        ["xargs", "-L1", "-P", cores, *one_run], input="\n".join(lines), text=True, cwd=folder, check=True
    )
    seconds = time.monotonic() - start
    return seconds, {run: _scores_in((out / "log").read_text()) for run, out in runs.items()}


def _scores_in(log: str) -> tuple[float, float]:
    [accuracy] = re.findall(r"test acc: (.*)%", log)
    return min(map(float, re.findall(r"val loss (.*)", log))), float(accuracy)


def measure(scratch: Path, quick: bool) -> Iterator[Row]:
    seeds = QUICK_SEEDS if quick else SEEDS
    found: list[Scores] = []

    def timed(seconds: float, scores: Scores) -> float:
        found.append(scores)
        if scores != found[0]:
            raise StudyError(f"the scores differ: {scores} against {found[0]}")
        return seconds

    ours, baseline = medians(
        lambda: timed(*through_a_study(scratch, seeds)),
        lambda: timed(*through_xargs(scratch, seeds)),
        quick=quick,
    )
    notes = "`xargs -P` with a process for each core; the same scores; ours also writes a report"
    yield speedup(f"{len(found[0])} short runs of an untouched script", ours, baseline, 3, notes)
