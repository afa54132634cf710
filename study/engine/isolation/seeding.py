"""Seeds the global generators, so that a warm worker never hands one run's random state to the next."""

import random
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import Any

import numpy as np


def seed_globals(seed: int) -> None:
    random.seed(seed)
    np.random.seed(seed)
    if "torch" in sys.modules:
        sys.modules["torch"].manual_seed(seed)
        return
    _SeedsOnImport.seed = seed  # importing torch now would cost seconds for functions that never use it
    if _SeedsOnImport not in sys.meta_path:
        sys.meta_path.insert(0, _SeedsOnImport)


class _SeedsOnImport(SourceFileLoader):
    seed = 0

    @classmethod
    def find_spec(cls, name: str, path: Sequence[str] | None = None, target: Any = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name) if name == "torch" else None
        if spec and spec.origin:
            spec.loader = cls(name, spec.origin)
        return spec

    def exec_module(self, module: ModuleType) -> None:
        states = random.getstate(), np.random.get_state()
        super().exec_module(module)
        random.setstate(states[0])
        np.random.set_state(states[1])
        module.manual_seed(self.seed)
