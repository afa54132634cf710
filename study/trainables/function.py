"""A user's plain function, behind the trainable protocol."""

import copy
import inspect
import pickle
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import Any, cast

from study.protocol import Context, Layer, Result, Settings, Trainable
from study.spec.dotted import nest, override
from study.trainables import loading


@dataclass
class Function(Trainable):
    """It is loaded only in a run's process: from its entry, or, where it has no file, from its pickle."""

    entry: str
    pickled: bytes = b""
    constants: Mapping[str, bytes] = field(
        default_factory=dict
    )  # by module: those that a notebook has set anew

    def resolve(self, layers: Sequence[Layer]) -> Settings:
        return reduce(override, (layer.values for layer in layers), {})

    def warm_up(self, settings: Settings) -> None:
        _ = self._function

    def fit(self, settings: Settings, seed: int, context: Context) -> Iterator[Result]:
        results = _call(self._function, copy.deepcopy(nest(settings).get("params", {})), seed, context)
        if isinstance(results, Iterator | list):
            last = yield from cast(Generator[Result, None, Result | None], results)
            if isinstance(last, Mapping):
                yield last
        elif results is not None:  # else it has used context.report
            yield results

    @cached_property
    def _function(self) -> Callable[..., Any]:
        if not self.pickled:
            return loading.load(self.entry)
        for module, values in self.constants.items():
            vars(loading.load_module(module)).update(pickle.loads(values))
        return pickle.loads(self.pickled)


def _call(function: Callable[..., Any], params: dict[str, Any], seed: int, context: Context) -> Any:
    """A third parameter gets the context, unless it has a default and another name."""
    for third in list(inspect.signature(function).parameters.values())[2:3]:
        if third.name == "context" or (third.default is third.empty and third.kind != third.VAR_KEYWORD):
            if third.kind == third.KEYWORD_ONLY:
                return function(params, seed, **{third.name: context})
            return function(params, seed, context)
    return function(params, seed)
