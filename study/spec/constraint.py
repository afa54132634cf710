"""A condition on settings, such as `model.width % model.heads == 0`. It is Python's syntax, but runs no code."""

import ast
import operator
from collections.abc import Callable
from itertools import pairwise
from typing import Any

from study.errors import SettingError
from study.protocol import Settings

KEY = "search.where"
WORDS = {"true": True, "false": False, "null": None}  # as in YAML
OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: lambda base, power: float(base) ** power,
    ast.USub: operator.neg,
    ast.Not: operator.not_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.In: lambda item, items: item in items,
    ast.NotIn: lambda item, items: item not in items,
}
SYNTAX = (ast.Constant, ast.Name, ast.Attribute, ast.List, ast.Load, ast.BinOp, ast.UnaryOp, ast.Compare)
LOGIC = (ast.BoolOp, ast.And, ast.Or)


class Constraint:
    def __init__(self, text: str) -> None:
        self.text = text
        try:
            self._tree = ast.parse(text.strip(), mode="eval").body
        except SyntaxError, ValueError:
            raise SettingError(KEY, f"cannot read {text!r}; write it as in `params.a <= params.b`") from None
        nodes = list(ast.walk(self._tree))
        if not all(isinstance(node, (*SYNTAX, *LOGIC, *OPERATORS)) for node in nodes):
            raise SettingError(
                KEY, f"{text!r} may hold only settings, values, arithmetic, comparisons, and, or and not"
            )
        prefixes = [node.value for node in nodes if isinstance(node, ast.Attribute)]
        names = [
            node for node in nodes if isinstance(node, ast.Name | ast.Attribute) and node not in prefixes
        ]
        self.keys = {ast.unparse(node) for node in names} - WORDS.keys()

    def allows(self, settings: Settings) -> bool:
        """A condition on a setting that these settings lack does not apply to them."""
        if not self.keys <= settings.keys():
            return True
        try:
            return bool(_evaluate(self._tree, WORDS | settings))
        except ArithmeticError:
            return False
        except (TypeError, ValueError) as error:
            raise SettingError(KEY, f"cannot evaluate {self.text!r}: {error}") from None


def _evaluate(node: ast.expr, settings: Settings) -> Any:
    match node:
        case ast.Constant(value):
            return value
        case ast.List(items):
            return [_evaluate(item, settings) for item in items]
        case ast.UnaryOp(sign, operand):
            return OPERATORS[type(sign)](_evaluate(operand, settings))
        case ast.BinOp(left, sign, right):
            return OPERATORS[type(sign)](_evaluate(left, settings), _evaluate(right, settings))
        case ast.BoolOp(word, operands):
            combine = all if isinstance(word, ast.And) else any
            return combine(_evaluate(operand, settings) for operand in operands)
        case ast.Compare(first, signs, others):
            pairs = pairwise(_evaluate(operand, settings) for operand in [first, *others])
            return all(OPERATORS[type(sign)](*pair) for sign, pair in zip(signs, pairs, strict=True))
    return settings[ast.unparse(node)]
