"""A function with no file to import it from, as in a notebook or `__main__`. It travels as a pickle."""

import ast
import dis
import hashlib
import io
import re
import sys
from annotationlib import Format, ForwardRef, get_annotations
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle

from study.errors import StudyError


@dataclass(frozen=True)
class Captured:
    pickled: bytes
    digest: str  # of its code and of all that it refers to; the same in a new kernel
    imports: frozenset[str]
    words: frozenset[str]  # the names and texts in its code


def named_in(spec: Any, overrides: Any, function: Any) -> tuple[Any, Any, Callable[..., Any] | None]:
    """Take a function out of a spec or its overrides, and leave its entry there.

    The function comes back only if no worker could import it by that entry.
    """
    if isinstance(spec, Mapping) and callable(spec.get("trainable")):
        function, spec = function or spec["trainable"], {**spec, "trainable": None}
    if isinstance(overrides, Mapping) and callable(overrides.get("trainable")):
        function = function or overrides["trainable"]
    if function is None:
        return spec, overrides, None
    entry = f"__main__:{getattr(function, '__name__', 'fit')}"
    if isinstance(function, FunctionType) and _is_importable(function) and "." not in function.__qualname__:
        module = sys.modules[function.__module__]
        entry, function = (
            f"{module.__name__ if module.__package__ else module.__file__}:{function.__name__}",
            None,
        )
    if isinstance(overrides, Mapping):
        return spec, {**overrides, "trainable": entry}, function
    return spec, [*overrides, f"trainable={entry}"], function


def capture(function: Callable[..., Any]) -> Captured:
    try:
        pickled, stream = cloudpickle.dumps(function), io.BytesIO()
        describer = _Describer(stream)
        describer.dump(function)
    except Exception as error:
        raise StudyError(
            f"trainable: cannot send the function to workers: {error}; make that object inside the function"
        ) from None
    digest = hashlib.sha256(stream.getbuffer()).hexdigest()[:20]
    return Captured(pickled, digest, frozenset(describer.imports), frozenset(describer.words))


def changed_constants(sources: Mapping[str, bytes]) -> dict[str, bytes]:
    """By loaded module, a pickle of the names whose value is no longer the literal that its file assigns."""
    changed = {}
    for name, module in list(sys.modules.items()):
        if type(module) is ModuleType and (source := sources.get(vars(module).get("__file__") or "")):
            now, literals = vars(module), dict(_literals(ast.parse(source)))
            if values := {
                key: now[key] for key in literals if key in now and repr(now[key]) != repr(literals[key])
            }:
                changed[name] = cloudpickle.dumps(values)
    return changed


def _literals(tree: ast.Module) -> Iterator[tuple[str, Any]]:
    """Not None or an empty container, which a module fills for itself."""
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(ast.Name(name), _, ast.expr() as value):
                with suppress(ValueError, TypeError):
                    if (literal := ast.literal_eval(value)) not in (None, [], {}):
                        yield name, literal


class _Describer(cloudpickle.Pickler):
    """Writes what an object means, less the file names, line numbers and addresses that a pickle holds."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.imports: set[str] = set()
        self.words: set[str] = set()
        self._seen: dict[int, int] = {}

    def persistent_id(self, value: Any) -> Any:
        if type(value) is str:  # a pickle tells equal texts apart by their address
            return value.encode(errors="replace").hex().encode()
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, ForwardRef):
            return value.__forward_arg__
        if isinstance(value, ModuleType):
            self.imports.add(value.__name__)
            return ("module", value.__name__)
        if isinstance(value, CodeType):
            self._note_names(value)
            return (
                value.co_code,
                value.co_consts,
                value.co_names,
                value.co_varnames,
                value.co_exceptiontable,
            )
        if isinstance(value, FunctionType | type):
            return self._definition(value)
        if "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor):
            flat = value.detach().cpu().contiguous().view(-1).view(sys.modules["torch"].uint8)
            return (str(value.dtype), tuple(value.shape), hashlib.sha256(flat.numpy()).digest())
        return None

    def _definition(self, value: FunctionType | type) -> Any:
        if _is_importable(value) or value.__module__ == "builtins":
            self.imports.add(value.__module__)
            return (value.__module__, value.__qualname__)
        if id(value) in self._seen:
            return ("again", self._seen[id(value)])
        self._seen[id(value)] = len(self._seen)
        if isinstance(value, type):
            members = {name: each for name, each in vars(value).items() if name not in _NOT_MEANT}
            return (
                value.__name__,
                value.__bases__,
                members,
                get_annotations(value, format=Format.FORWARDREF),
            )
        used = {
            name: value.__globals__[name]
            for name in _global_names(value.__code__)
            if name in value.__globals__
        }
        cells = [cell.cell_contents for cell in value.__closure__ or ()]
        return (value.__code__, value.__defaults__, value.__kwdefaults__, used, cells)

    def _note_names(self, code: CodeType) -> None:
        texts = [each for each in _flattened(code.co_consts) if isinstance(each, str)]
        self.words.update(code.co_names, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
        self.words.update(word for text in texts for word in re.findall(r"[\w-]+", text))
        self.imports.update(
            step.argval for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME"
        )


_NOT_MEANT = (
    "__dict__",
    "__weakref__",
    "__firstlineno__",
    "_abc_impl",
    "__slotnames__",
    "__annotate_func__",
    "__annotations_cache__",
)


def _is_importable(value: FunctionType | type) -> bool:
    found: Any = sys.modules.get(value.__module__) if value.__module__ != "__main__" else None
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value


def _global_names(code: CodeType) -> Iterator[str]:
    yield from (
        step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")
    )
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield from _global_names(inner)


def _flattened(constants: tuple[Any, ...]) -> Iterator[Any]:
    for each in constants:
        yield from _flattened(each) if isinstance(each, tuple) else [each]
