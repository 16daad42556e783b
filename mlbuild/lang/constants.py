"""Evaluates the expressions that are known before anything runs: shapes, generics, arguments."""

import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

from mlbuild.diagnostics import suggest
from mlbuild.lang.syntax import Syntax

Constant = bool | int | float | str | tuple["Constant", ...]
Scope = Mapping[str, Constant]

_WORDS: Scope = {"true": True, "false": False}
_ON_NUMBERS: dict[str, Callable[[Any, Any], Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv,
    "%": math.fmod, "^": math.pow,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
}  # fmt: skip


def evaluate(node: Syntax, scope: Scope) -> Constant:
    match node.kind:
        case "NUMBER":
            return _tidied(float(node.text), node)
        case "measure":
            return number(node.one("NUMBER"), scope) * (-1 if node.children[0].text == "-" else 1)
        case "STRING":
            return node.text[1:-1]
        case "NAME":
            known = {**_WORDS, **scope}
            if node.text not in known:
                help = f"{suggest(node.text, known)}; text goes in quotes"
                raise node.mistake("unknown-name", f"`{node.text}` is not declared", help)
            value = known[node.text]
            return _tidied(value, node) if isinstance(value, float) else value
        case "tuple":
            items = tuple(evaluate(item, scope) for item in node)
            if any(isinstance(item, tuple) for item in items):
                raise node.mistake(
                    "wrong-type", "a tuple cannot hold tuples", "write one flat tuple"
                )
            return items
        case "unary":
            sign, operand = node.children
            if sign.text == "!":
                return not truth(operand, scope)
            return -number(operand, scope) if sign.text == "-" else number(operand, scope)
        case "binary":
            return _binary(node, scope)
    help = "use numbers, generics, parameters and arithmetic"
    raise node.mistake("not-constant", "this is not a constant value", help)


def number(node: Syntax, scope: Scope) -> int | float:
    value = evaluate(node, scope)
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise node.mistake("wrong-type", f"expected a number, but this is {spell(value)}")
    return value


def whole(node: Syntax, scope: Scope, least: int = 0) -> int:
    value = number(node, scope)
    if not isinstance(value, int) or value < least:
        message = f"expected a whole number of at least {least}, but this is {spell(value)}"
        raise node.mistake("wrong-value", message)
    return value


def truth(node: Syntax, scope: Scope) -> bool:
    value = evaluate(node, scope)
    if not isinstance(value, bool):
        raise node.mistake("wrong-type", f"expected true or false, but this is {spell(value)}")
    return value


def spell(value: Constant) -> str:
    if isinstance(value, tuple):
        return f"({','.join(map(spell, value))})"
    return f'"{value}"' if isinstance(value, str) else str(value).lower().removesuffix(".0")


def _binary(node: Syntax, scope: Scope) -> Constant:
    left, sign, right = node.children
    match sign.text:
        case "&&":
            return truth(left, scope) and truth(right, scope)
        case "||":
            return truth(left, scope) or truth(right, scope)
        case "==" | "!=":
            return (evaluate(left, scope) == evaluate(right, scope)) == (sign.text == "==")
    a, b = number(left, scope), number(right, scope)
    try:
        result = _ON_NUMBERS[sign.text.removeprefix(".")](a, b)
    except OverflowError:
        result = math.inf
    except (ArithmeticError, ValueError):
        raise node.mistake("wrong-value", f"{a} {sign.text} {b} has no value") from None
    return result if isinstance(result, bool) else _tidied(float(result), node)


def _tidied(value: float, node: Syntax) -> int | float:
    """`8 / 2` and `4.0` are the whole number 4."""
    if not abs(value) < 3.4e38:
        raise node.mistake("too-large", "this number is too large for float32")
    return int(value) if value.is_integer() and abs(value) < 2**53 else value
