"""Rank candidates or extract spans with a study's best model, chosen by its dev score."""

import argparse
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.errors import StudyError, suggest
from study.protocol import Location

if TYPE_CHECKING:
    import pandas as pd

    from study.qa.data import Question
    from study.qa.predict.saved_model import SavedModel
    from study.store.tables import Tables

FORMATS = (".csv", ".jsonl", ".parquet")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("study_dir", metavar="STUDY_DIR", help="<storage>/<name>, such as results/demo")
    parser.add_argument(
        "file", metavar="FILE", help="questions with their candidates, or with their contexts"
    )
    parser.add_argument("--variant", help="default: the one with the best run")
    parser.add_argument("--group", help="needed where the study has several `across` groups")
    parser.add_argument("--output", help=f"a {', '.join(FORMATS)} file; default: CSV on standard output")
    parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda")
    parser.add_argument("--encoder", help="the vector file or the transformer's folder, if it has moved")


def load_model(
    study_dir: str | Path,
    variant: str | None = None,
    group: str | None = None,
    *,
    device: str = "cpu",
    encoder: str | Path | None = None,
) -> SavedModel:
    """The run with the best dev score, as an object with `rank`, `extract` and `predict`."""
    from study import artifacts, load

    run, label = _best_run(load(study_dir), variant, group)
    folder = artifacts(study_dir, run["run_id"])
    from study.qa.predict.saved_model import SavedModel

    return SavedModel(folder, device, Location.of(str(encoder), Path.cwd()) if encoder else None, label)


def _best_run(tables: Tables, variant: str | None, group: str | None) -> tuple[pd.Series, str]:
    from study.qa.tasks.references import REFERENCES

    manifest, runs = tables.manifest, tables.runs
    if len(runs) and "model.name" not in runs:
        raise StudyError(
            f"{manifest.name} is a `trainable:` study; predict needs one with `data` and `model`"
        )
    if group is None and len(manifest.groups) > 1:
        raise StudyError(
            f"{manifest.name} has several groups; name one of {', '.join(manifest.groups)} (--group)"
        )
    for kind, name, known in (("group", group, manifest.groups), ("variant", variant, manifest.variants)):
        if name is not None and name not in known:
            fix = suggest(name, known) if any(known) else "it has none"
            raise StudyError(f"{manifest.name} has no {kind} {name}; {fix}")
    group = manifest.groups[0] if group is None else group
    runs = runs[(runs["group"] == group) & (runs["status"] == "done")]
    runs = runs[runs["variant"].isin(list(manifest.variants) if variant is None else [variant])]
    if runs.empty or (runs := runs[~runs["model.name"].isin(REFERENCES)]).empty:
        raise StudyError(
            f"{manifest.name} has no finished run of {variant or 'any variant'} with a saved model"
        )
    metric = next(
        iter(tables.gains["metric"][tables.gains["group"] == group]), manifest.metric
    )  # its own is first
    scores = runs[f"dev_{metric}"]
    run = runs.loc[scores.idxmax() if manifest.modes[metric] == "max" else scores.idxmin()]
    return run, f"{run['variant']}, seed {run['seed']} (dev {metric} {run[f'dev_{metric}']:.4f})"


def _table(model: SavedModel, questions: Sequence[Question]) -> pd.DataFrame:
    import pandas as pd

    rows: list[dict[str, Any]] = []
    for question, result in zip(questions, model.predict(questions), strict=True):
        asked = {"id": question.id, "question": question.text}
        if model.task == "span":
            rows.append(asked | result._asdict())
        else:
            rows += (asked | {"rank": rank} | each._asdict() for rank, each in enumerate(result, 1))
    return pd.DataFrame(rows).dropna(axis=1, how="all").rename(columns={"text": "answer"})


def _write(table: pd.DataFrame, output: Path | None) -> None:
    from study.report.exports import inert

    if output is None or output.suffix.lower() == ".csv":
        table.map(inert).to_csv(output or sys.stdout, index=False)
    elif output.suffix.lower() == ".jsonl":
        table.to_json(output, orient="records", lines=True, force_ascii=False)
    else:
        table.to_parquet(output, index=False)


def _check_output(output: Path, file: Path) -> None:
    if output.suffix.lower() not in FORMATS:
        raise StudyError(f"--output {output}: the name should end in {', '.join(FORMATS)}")
    if not output.parent.is_dir():
        raise StudyError(f"--output {output}: there is no folder {output.parent}")
    if output.exists() and output.samefile(file):
        raise StudyError(f"--output {output} would overwrite the questions")


def main(args: argparse.Namespace) -> int:
    from study.qa.data import read_questions
    from study.support.files import local_copy

    file, output = local_copy(args.file), Path(args.output) if args.output else None
    if not file.is_file():
        raise StudyError(f"{args.file}: no such file")
    if output:
        _check_output(output, file)
    model = load_model(args.study_dir, args.variant, args.group, device=args.device, encoder=args.encoder)
    try:
        questions = read_questions(file, model.columns, task=model.task)
    except StudyError as error:
        needs = "a context" if model.task == "span" else "a candidate answer"
        # There is no spec here to name or number a column in.
        cause = re.split("; name it in|, or number the", str(error))[0]
        raise StudyError(
            f"{cause}. This model needs rows of a question and {needs}, under a header."
        ) from None
    table = _table(model, questions)
    try:
        _write(table, output)
    except BrokenPipeError:  # as under `| head`
        return 0
    except OSError as error:
        raise StudyError(f"--output {output}: {error.strerror or error}") from None
    print(f"{len(questions):,} questions answered by {model.label}", file=sys.stderr)
    return 0
