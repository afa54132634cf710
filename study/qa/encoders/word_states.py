"""A word's vector as the mean of a transformer's states when it reads that word alone."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from study.qa.encoders.pretrained import quiet_transformers

WORDS_AT_ONCE = 256


class WordStates:
    def __init__(self, checkpoint: Path, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        with quiet_transformers() as library:
            self.network = library.AutoModel.from_pretrained(checkpoint, local_files_only=True).eval()

    def __call__(self, words: Sequence[str]) -> np.ndarray:
        config = self.network.config
        pieces = [self.tokenizer.encode(word).ids[: config.max_position_embeddings] for word in words]
        by_length = defaultdict(list)  # so that no batch needs padding
        for row, ids in enumerate(pieces):
            by_length[len(ids)].append(row)
        vectors = np.empty((len(words), config.hidden_size), np.float32)
        # The last bits would follow the thread count, and training magnifies them.
        with torch.inference_mode(), threadpool_limits(1):
            for rows in by_length.values():
                for start in range(0, len(rows), WORDS_AT_ONCE):
                    batch = rows[start : start + WORDS_AT_ONCE]
                    states = self.network(torch.tensor([pieces[row] for row in batch])).last_hidden_state
                    vectors[batch] = states.mean(1).numpy()
        return vectors
