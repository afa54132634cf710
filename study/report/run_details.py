"""The runs that went wrong, and what reproduces a study."""

import re
from collections.abc import Iterator

from study.report.blocks import Block, Cell, CodeBlock, Column, TableBlock, TextBlock
from study.report.view import View
from study.report.wording import MISSING, listing

ERROR_LETTERS, TRACEBACKS, TRACEBACK_LETTERS = 300, 5, 4000
EXCEPTION = re.compile(r"^([\w.]*(?:Error|Exception))\b.*", re.MULTILINE)


def failure_blocks(view: View) -> Iterator[Block]:
    lost = view.runs[view.runs["status"] != "done"]
    if lost.empty:
        return
    lost = lost.assign(error=[error.strip() if isinstance(error, str) else "" for error in lost["error"]])
    causes = lost.assign(error=[_cause(error, view.show_text) for error in lost["error"]])
    bodies: dict[str, list[list[Cell]]] = {}
    for (group, variant, status, error), seeds in causes.groupby(
        ["group", "variant", "status", "error"], sort=False
    )["seed"]:
        row = [
            view.name_cell(variant),
            Cell(listing([str(seed) for seed in seeds], 8)),
            Cell(status),
            Cell(error, tone="code"),
        ]
        bodies.setdefault(group, []).append(row)
    columns = [*(Column(title, "name") for title in ("Variant", "Seeds", "Status")), Column("Error", "prose")]
    note = "Running the study again retries failed runs. A diverged run is a result, and is kept."
    if not view.show_text:
        note += " Messages are withheld because they may quote the data; runs.parquet has them."
    data = causes[["run_id", "group", "variant", "seed", "status", "error"]]
    yield TableBlock("failures", "", columns, list(bodies.items()), note, data)
    if view.show_text:
        long = lost[
            [len(error) > len(cause) for error, cause in zip(lost["error"], causes["error"], strict=True)]
        ]
        for run in long.drop_duplicates("error").head(TRACEBACKS).itertuples():
            yield CodeBlock(
                f"Full error of {run.variant}, seed {run.seed}", run.error[-TRACEBACK_LETTERS:], folded=True
            )


def _cause(error: str, show_text: bool) -> str:
    """A traceback's last exception, or only its class where text must stay out."""
    raised = list(EXCEPTION.finditer(error))
    if not show_text:
        return raised[-1][1] if raised else MISSING
    return (raised[-1][0] if raised else error.rpartition("\n")[2])[:ERROR_LETTERS] or MISSING


def reproduction_blocks(view: View) -> Iterator[Block]:
    for manifest in view.manifests:
        facts = {
            "Command": manifest.command,
            "Seeds": listing([str(seed) for seed in manifest.seeds], 12),
            "Commit": manifest.commit,
            "Hardware": manifest.hardware,
            "Versions": ", ".join(f"{name} {version}" for name, version in manifest.versions.items()),
            "Fingerprints": "\n".join(
                f"{name}: {', '.join(digests)}" for name, digests in manifest.fingerprints.items()
            ),
            "Written": manifest.written,
        }
        title = manifest.name if len(view.manifests) > 1 else ""
        yield TextBlock(title, [Cell(value, name, "code") for name, value in facts.items() if value])
        if manifest.spec:
            yield CodeBlock("Resolved spec", manifest.spec, folded=True)
