"""A study's values for each example. There may be many millions, so they are held once."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from study.errors import StudyError
from study.store.archive import UNREADABLE, unpack_examples
from study.store.records import Record
from study.store.runs import RunStore
from study.store.tables import frame

READ_BYTES = 64 << 20  # at a time


Examples = dict[str, dict[str, np.ndarray]]  # by record, then metric


def read_examples(store: RunStore, records: Sequence[Record], split: str) -> Examples:
    detailed = [record for record in records if record.examples]
    largest = max((each.examples.size for each in detailed if each.examples), default=1)
    step, examples = max(1, READ_BYTES // largest), Examples()
    for start in range(0, len(detailed), step):
        batch = detailed[start : start + step]
        for record, content in zip(batch, store.examples(batch), strict=True):
            examples[record.id] = _unpacked(store, record, content, split)
    return examples


def examples_table(examples: Examples, record_ids: Sequence[str]) -> pd.DataFrame:
    """The last use of `examples`: the arrays move into the table."""
    rows = [(name, metric) for name in record_ids for metric in examples.get(name, {})]
    if not rows:
        return frame("examples", [])
    counts = [len(examples[name][metric]) for name, metric in rows]
    names, metrics = zip(*rows, strict=True)
    columns = {
        "run_id": pd.Categorical(names).repeat(counts),
        "example": np.concatenate([np.arange(count, dtype=np.int32) for count in counts]),
        "metric": pd.Categorical(metrics).repeat(counts),
        "value": np.concatenate([examples[name].pop(metric) for name, metric in rows]),
    }
    return pd.DataFrame(columns, copy=False)


def examples_from(table: pd.DataFrame) -> Examples:
    """The inverse of `examples_table`, as views of the table's values."""
    starts, values, examples = np.flatnonzero(table["example"] == 0), table["value"].to_numpy(), Examples()
    heads = table.iloc[starts]
    for run_id, metric, own in zip(
        heads["run_id"], heads["metric"], np.split(values, starts)[1:], strict=True
    ):
        examples.setdefault(run_id, {})[metric] = own
    return examples


def _unpacked(store: RunStore, record: Record, content: bytes, split: str) -> dict[str, np.ndarray]:
    try:
        return unpack_examples(content, split)
    except UNREADABLE:
        assert record.examples
        store.set_aside(f"results/{record.run}/{record.examples.name}")
        raise StudyError(
            f"the scores of run {record.id} are damaged; run the study again to retrain it"
        ) from None
