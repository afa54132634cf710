"""A study's values for each example. There may be many millions, so they are held once."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from study.store.examples import Examples
from study.store.tables import frame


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
