"""A study's values for each example. There may be many millions, so they are held once."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from study.errors import StudyError
from study.store.archive import UNREADABLE, unpack_examples
from study.store.records import Record
from study.store.runs import RunStore
from study.store.tables import frame

READ_BYTES = 64 << 20  # at a time


class ExampleValues:
    def __init__(self, store: RunStore, records: Sequence[Record], split: str) -> None:
        self.split = split
        self._arrays: dict[str, dict[str, np.ndarray]] = {}  # by record, then metric
        detailed = [record for record in records if record.examples]
        step = max(
            1, READ_BYTES // max((each.examples.size for each in detailed if each.examples), default=1)
        )
        for start in range(0, len(detailed), step):
            batch = detailed[start : start + step]
            for record, content in zip(batch, store.examples(batch), strict=True):
                self._arrays[record.id] = _unpacked(store, record, content, split)

    def of(self, record: Record, metric: str) -> np.ndarray:
        """One value for each example, or the one number that the run gave, or NaN."""
        mean = record.scores.get(self.split, {}).get(metric, math.nan)
        return self._arrays.get(record.id, {}).get(metric, np.asarray(mean))

    def table(self, record_ids: Sequence[str]) -> pd.DataFrame:
        """The last use: the arrays move into it."""
        rows = [(name, metric) for name in record_ids for metric in self._arrays.get(name, {})]
        if not rows:
            return frame("examples", [])
        counts = [len(self._arrays[name][metric]) for name, metric in rows]
        names, metrics = zip(*rows, strict=True)
        columns = {
            "run_id": pd.Categorical(names).repeat(counts),
            "example": np.concatenate([np.arange(count, dtype=np.int32) for count in counts]),
            "metric": pd.Categorical(metrics).repeat(counts),
            "value": np.concatenate([self._arrays[name].pop(metric) for name, metric in rows]),
        }
        return pd.DataFrame(columns, copy=False)


def _unpacked(store: RunStore, record: Record, content: bytes, split: str) -> dict[str, np.ndarray]:
    try:
        return unpack_examples(content, split)
    except UNREADABLE:
        assert record.examples
        store.set_aside(f"results/{record.run}/{record.examples.name}")
        raise StudyError(
            f"the scores of run {record.id} are damaged; run the study again to retrain it"
        ) from None
