"""Reading the values for each example that are stored beside records."""

from collections.abc import Sequence

import numpy as np

from study.errors import StudyError
from study.store.archive import UNREADABLE, unpack_examples
from study.store.records import Record
from study.store.runs import RunStore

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


def _unpacked(store: RunStore, record: Record, content: bytes, split: str) -> dict[str, np.ndarray]:
    try:
        return unpack_examples(content, split)
    except UNREADABLE:
        assert record.examples
        store.folder.set_aside(f"results/{record.run}/{record.examples.name}")
        raise StudyError(
            f"the scores of run {record.id} are damaged; run the study again to retrain it"
        ) from None
