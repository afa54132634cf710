"""A study's Parquet tables: their columns, and reading and writing them."""

import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from study.errors import StudyError
from study.store.filesystem import Folder, check_format
from study.store.manifest import Manifest

FORMAT = 1

# The columns that a table always has, even when it is empty. docs/storage.md explains them.
COLUMNS = {
    # + fold, with folds; dev_<metric>, test_<metric> and info_<name>; and every setting by its dotted name
    "runs": "run_id group variant seed status best_epoch seconds error parameters device workers node search",
    # + dev_<metric>, and the searched settings by dotted name
    "trials": "group variant number state value epochs seconds error search",
    # + train_<metric> (train_loss among them) and dev_<metric>; epochs count from 1
    "epochs": "run_id epoch",
    # `example` is a position in the compared split
    "examples": "run_id example metric value",
    # + AT_BASELINE before some of these, with `search.at_baseline`
    "gains": "group variant metric mean sd seeds diff delta delta_low delta_high p p_holm verdict "
    "diff_low diff_high pairs failed diverged seed_variance example_variance detectable detectable_floor "
    "planned searches search_variance caveat holm_low holm_high",
    # the pairs under `compare`; + the other columns of gains
    "comparisons": "group variant baseline metric diff diff_low diff_high p p_holm verdict caveat",
    # the pairs of gains and comparisons, over all groups; `departing` is a JSON list of groups
    "overall": "variant baseline metric diff diff_low diff_high p p_holm verdict caveat p_groups_differ departing",
    # with the group "overall", + p_groups_differ and departing
    "effects": "group term metric effect low high p_holm verdict p aliases caveat pairs detectable",
    "questions": "group example id text",
    # `case` is JSON: one question traced through one run's model
    "cases": "run_id group variant case",
}
OPTIONAL = ("comparisons", "overall", "effects")  # release 0.1 did not write them
AT_BASELINE = "at_baseline_"


class DamagedTable(StudyError):
    """The store can still give its content."""


@dataclass(frozen=True)
class Tables:
    manifest: Manifest
    runs: pd.DataFrame
    trials: pd.DataFrame
    epochs: pd.DataFrame
    examples: pd.DataFrame
    gains: pd.DataFrame
    questions: pd.DataFrame
    cases: pd.DataFrame
    comparisons: pd.DataFrame = field(default_factory=lambda: frame("comparisons", []))
    overall: pd.DataFrame = field(default_factory=lambda: frame("overall", []))
    effects: pd.DataFrame = field(default_factory=lambda: frame("effects", []))
    folder: str = ""  # where they are stored, and their runs' logs with them


def frame(table: str, rows: list[dict[str, Any]]) -> pd.DataFrame:
    """Rows as a table with its fixed columns first. A setting of mixed types becomes text."""
    data = pd.DataFrame(rows)
    data = data.reindex(columns=list(dict.fromkeys([*COLUMNS[table].split(), *data.columns])))
    for name in data.columns[data.dtypes == "object"]:
        kinds = {type(value) for value in data[name].dropna()}
        if not (kinds <= {str} or kinds == {bool}):
            data[name] = data[name].map(_as_text, na_action="ignore")
    return data


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def save(tables: Tables, folder: Folder) -> None:
    manifest = pd.DataFrame({"manifest": [tables.manifest.model_dump_json()]})
    frames = {name: getattr(tables, name) for name in COLUMNS}
    for name, data in {**frames, "study": manifest}.items():  # the manifest last: it marks a study's folder
        table = pa.Table.from_pandas(data, preserve_index=False)
        table = table.replace_schema_metadata({**table.schema.metadata, "study.format": str(FORMAT)})
        buffer = io.BytesIO()
        pq.write_table(table, buffer, compression="zstd")
        folder.write(f"{name}.parquet", buffer.getvalue())


def load(study_dir: str | Path) -> Tables:
    """The tables in a study's folder, on disk or at a URL such as s3://bucket/results/memory."""
    folder = Folder(str(study_dir))

    def read(name: str) -> pd.DataFrame:
        content = folder.read(f"{name}.parquet")
        if content is None and name in OPTIONAL:
            return frame(name, [])
        if content is None:
            raise StudyError(f"{study_dir} has no {name}.parquet; give a study's folder, <storage>/<name>")
        try:
            table = pq.read_table(pa.BufferReader(content))
        except (pa.ArrowException, OSError) as error:
            raise DamagedTable(
                f"{study_dir}: {name}.parquet is damaged; run the study again, which rebuilds it"
            ) from error
        check_format(int((table.schema.metadata or {}).get(b"study.format", FORMAT)), FORMAT, str(study_dir))
        return table.to_pandas()

    manifest = Manifest.model_validate_json(read("study")["manifest"][0])
    return Tables(manifest, **{name: read(name) for name in COLUMNS}, folder=folder.url)
