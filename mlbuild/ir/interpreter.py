"""Runs a model: its Math components here, and its networks by whatever the caller chooses."""

import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from mlbuild.diagnostics import BuildError, error
from mlbuild.ir.arithmetic import Array
from mlbuild.ir.model import Model, Network, Wire
from mlbuild.ir.procedures import (
    Assign,
    Block,
    Constant,
    Expression,
    For,
    If,
    Load,
    Procedure,
    While,
)

Arrays = Mapping[str, Array]
RunNetwork = Callable[[str, Arrays], Arrays]
"""Takes a network's name and a batch of inputs, and gives its outputs."""

MAX_ITERATIONS = 10_000_000
_SMALLEST, _LARGEST = -(2**31), 2**31 - 1


def run_model(model: Model, inputs: Arrays, run_network: RunNetwork) -> dict[str, Array]:
    """Inputs and outputs are named by port, and have the batch first."""
    wires = run_wires(model, inputs, run_network)
    return {p.name: wires[model.results[p.name]].reshape(-1, *p.shape) for p in model.outputs}


def run_wires(model: Model, inputs: Arrays, run_network: RunNetwork) -> dict[Wire, Array]:
    """The value on every wire."""
    count = len(next(iter(inputs.values()))) if inputs else 1
    wires = {Wire("", port.name): inputs[port.name].astype(port.dtype) for port in model.inputs}
    for instance in model.instances:
        component = model.components[instance.component]
        given = {
            port.name: wires[instance.inputs[port.name]].reshape(count, *port.shape)
            for port in component.inputs
        }
        if isinstance(component, Network):
            results = run_network(instance.component, given)
        else:
            results = run_procedure(instance.component, component, given, count)
        wires |= {Wire(instance.name, port): array for port, array in results.items()}
    return wires


def run_procedure(name: str, procedure: Procedure, inputs: Arrays, count: int) -> Arrays:
    """On `count` rows. The outputs are flat."""
    ports = (*procedure.locals, *procedure.outputs)
    memory = {port.name: np.zeros((count, port.size), port.dtype) for port in ports}
    memory |= {port: array.reshape(count, -1) for port, array in inputs.items()}
    with np.errstate(all="ignore"):
        _Run(name, memory).block(procedure.body, np.arange(count))
    return {port.name: memory[port.name] for port in procedure.outputs}


class _Run:
    """Takes each statement for many rows at once, and parts them where their ways part."""

    def __init__(self, name: str, memory: dict[str, Array]) -> None:
        self._name = name
        self._memory = memory
        self._counters: dict[str, int] = {}
        self._iterations = 0

    def block(self, block: Block, rows: Array) -> None:
        for statement in block if len(rows) else ():
            match statement:
                case Assign(target, value):
                    where = rows, self._index(target, rows)
                    self._memory[target.variable][where] = self._value(value, rows)
                case If(branches, otherwise):
                    rest = rows
                    for test, body in branches:
                        holds = self._for_each(test, rest)
                        self.block(body, rest[holds])
                        rest = rest[~holds]
                    self.block(otherwise, rest)
                case For():
                    self._for(statement, rows)
                case While(condition, body):
                    looping = rows
                    while len(looping := looping[self._for_each(condition, looping)]):
                        self._iterate(body, looping)

    def _for(self, loop: For, rows: Array) -> None:
        firsts, lasts = (self._for_each(bound, rows) for bound in (loop.first, loop.last))
        before = most = self._iterations
        for first, last in set(zip(firsts.tolist(), lasts.tolist(), strict=True)):
            alike, self._iterations = rows[(firsts == first) & (lasts == last)], before
            for count in range(first, last + (1 if loop.step > 0 else -1), loop.step):
                self._counters[loop.variable] = count
                self._iterate(loop.body, alike)
            most = max(most, self._iterations)
        self._iterations = most

    def _iterate(self, body: Block, rows: Array) -> None:
        self._iterations += 1
        if self._iterations > MAX_ITERATIONS:
            message = f"{self._name} was still looping after {MAX_ITERATIONS:,} iterations"
            help = "make its loops end for every input in the range of its ports"
            raise BuildError(error("endless-loop", message, help=help))
        self.block(body, rows)

    def _index(self, load: Load, rows: Array) -> Any:
        return 0 if load.index is None else self._value(load.index, rows)

    def _for_each(self, expression: Expression, rows: Array) -> Array:
        value = self._value(expression, rows)
        return np.asarray(value) if value.ndim else np.full(len(rows), value)

    def _value(self, expression: Expression, rows: Array) -> Any:
        """One for each row, or one for all."""
        value: Any
        if isinstance(expression, Constant):
            value = expression.value
        elif not isinstance(expression, Load):
            table = _ON_WHOLE if expression.arguments[0].domain == "Z" else _ON_OTHERS
            value = table[expression.function](
                *(self._value(a, rows) for a in expression.arguments)
            )
        elif (value := self._counters.get(expression.variable)) is None:
            value = self._memory[expression.variable][rows, self._index(expression, rows)]
        return _TYPES[expression.domain](value)


def _quotient(a: Any, b: Any) -> Any:
    return (a - np.fmod(a, b)) // b  # NumPy gives 0 for a division by 0


def _whole_power(base: Any, exponent: Any) -> Any:
    power = np.power(np.uint32(base), np.uint32(np.abs(exponent)))
    return np.where((exponent >= 0) | (np.abs(base) == 1), power.astype(np.int32), 0)


def _truncate(x: Any) -> Any:
    return np.nan_to_num(np.float64(x)).clip(_SMALLEST, _LARGEST)


def _round(x: Any) -> Any:
    return np.copysign(np.floor(np.abs(np.float64(x)) + 0.5), x)


def _in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    """Libraries differ in the last bit of a double, which rounding to float32 hides."""
    return lambda *arguments: function(*map(np.float64, arguments))


_TYPES: dict[str, Any] = {"Q": np.float32, "Z": np.int32, "B": np.bool_}
_ON_ANY: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "negate": operator.neg, "abs": abs,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
    "min": lambda a, b: np.where(b < a, b, a),
    "max": lambda a, b: np.where(b > a, b, a),
}  # fmt: skip
_ON_WHOLE: dict[str, Callable[..., Any]] = _ON_ANY | {
    "/": _quotient,
    "%": lambda a, b: a - b * _quotient(a, b),
    "^": _whole_power,
    "to_real": np.float32,
}
_ON_OTHERS: dict[str, Callable[..., Any]] = _ON_ANY | {
    "/": operator.truediv, "%": np.fmod, "^": _in_double(np.power),
    "&&": operator.and_, "||": operator.or_, "!": np.logical_not, "to_whole": np.int32,
    "truncate": _truncate, "nearest": lambda x: _truncate(_round(x)),
    "round": _round, "floor": np.floor, "ceil": np.ceil, "sqrt": np.sqrt,
    "exp": _in_double(np.exp), "log": _in_double(np.log), "tanh": _in_double(np.tanh),
    "sin": _in_double(np.sin), "cos": _in_double(np.cos), "tan": _in_double(np.tan),
    "asin": _in_double(np.arcsin), "acos": _in_double(np.arccos),
    "atan": _in_double(np.arctan), "atan2": _in_double(np.arctan2),
}  # fmt: skip
