"""A user's plain function, behind the trainable protocol."""

import copy
import inspect
from collections.abc import Generator, Iterator, Mapping, Sequence
from functools import reduce
from typing import cast

from study.errors import StudyError
from study.protocol import Context, Layer, Result, Settings, Trainable
from study.spec.dotted import nest, override
from study.trainables import loading


class Function(Trainable):
    def __init__(self, entry: str) -> None:
        self.entry = entry

    def resolve(self, layers: Sequence[Layer]) -> Settings:
        return reduce(override, (layer.values for layer in layers), {})

    def warm_up(self, settings: Settings) -> None:
        loading.load(self.entry)

    def fit(self, settings: Settings, seed: int, context: Context) -> Iterator[Result]:
        function = loading.load(self.entry)
        params = copy.deepcopy(nest(settings).get("params", {}))
        parameters = list(inspect.signature(function).parameters.values())
        extra = parameters[2:3]
        wants_context = any(
            p.name == "context" or (p.default is p.empty and p.kind != p.VAR_KEYWORD) for p in extra
        )
        if wants_context and extra[0].kind == inspect.Parameter.KEYWORD_ONLY:
            results = function(params, seed, context=context)
        else:
            results = function(params, seed, *[context] * wants_context)
        if isinstance(results, Iterator | list):
            if isinstance(
                closing := (yield from cast(Generator[Result, None, Result | None], results)), Mapping
            ):
                yield closing
        else:
            yield results


def trainable_of(entry: str, is_function: bool) -> Trainable:
    found = None if is_function else loading.load(entry)
    if isinstance(found, Trainable):
        return found
    if not is_function and not callable(found):
        raise StudyError(f"{entry} is not a function")
    return Function(entry)
