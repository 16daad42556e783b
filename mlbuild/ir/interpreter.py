"""Runs a model: its Math components here, and its networks by whatever the caller chooses."""

import math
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
            results = _run_procedure(instance.component, component, given, count)
        wires |= {Wire(instance.name, port): array for port, array in results.items()}
    return wires


def _run_procedure(name: str, procedure: Procedure, inputs: Arrays, count: int) -> Arrays:
    outputs = {port.name: np.zeros((count, port.size), port.dtype) for port in procedure.outputs}
    with np.errstate(all="ignore"):
        for row in range(count):
            memory = {port.name: np.zeros(port.size, port.dtype) for port in procedure.locals}
            memory |= {port: array[row : row + 1].reshape(-1) for port, array in inputs.items()}
            memory |= {port: array[row] for port, array in outputs.items()}
            _Run(name, memory).block(procedure.body)
    return outputs


class _Run:
    def __init__(self, name: str, memory: dict[str, Array]) -> None:
        self._name = name
        self._memory = memory
        self._iterations = 0

    def block(self, block: Block) -> None:
        for statement in block:
            match statement:
                case Assign(target, value):
                    self._memory[target.variable][self._index(target)] = self._value(value)
                case If(branches, otherwise):
                    self.block(next((b for test, b in branches if self._value(test)), otherwise))
                case For(variable, first, last, step, body):
                    end = self._value(last) + (1 if step > 0 else -1)
                    for count in range(self._value(first), end, step):
                        self._memory[variable] = np.array([count])
                        self._iterate(body)
                case While(condition, body):
                    while self._value(condition):
                        self._iterate(body)

    def _iterate(self, body: Block) -> None:
        self._iterations += 1
        if self._iterations > MAX_ITERATIONS:
            message = f"{self._name} was still looping after {MAX_ITERATIONS:,} iterations"
            help = "make its loops end for every input in the range of its ports"
            raise BuildError(error("endless-loop", message, help=help))
        self.block(body)

    def _index(self, load: Load) -> int:
        return 0 if load.index is None else int(self._value(load.index))

    def _value(self, expression: Expression) -> Any:
        if isinstance(expression, Constant):
            value = expression.value
        elif isinstance(expression, Load):
            value = self._memory[expression.variable][self._index(expression)]
        else:
            table = _ON_WHOLE if expression.arguments[0].domain == "Z" else _ON_OTHERS
            value = table[expression.function](*map(self._value, expression.arguments))
        if expression.domain == "Z":
            return (int(value) - _SMALLEST) % 2**32 + _SMALLEST
        return np.float32(value) if expression.domain == "Q" else bool(value)


def _quotient(a: int, b: int) -> int:
    return 0 if b == 0 else abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def _whole_power(base: int, exponent: int) -> int:
    power = pow(base, abs(exponent), 2**32)
    return power if exponent >= 0 or abs(base) == 1 else 0


def _truncate(x: float) -> int:
    return 0 if math.isnan(x) else int(min(max(float(x), _SMALLEST), _LARGEST))


def _round(x: float) -> float:
    return math.copysign(float(np.floor(abs(float(x)) + 0.5)), x)


def _in_double(function: Callable[..., Any]) -> Callable[..., Any]:
    """Libraries differ in the last bit of a double, which rounding to float32 hides."""
    return lambda *arguments: function(*map(np.float64, arguments))


_ON_ANY: dict[str, Callable[..., Any]] = {
    "+": operator.add, "-": operator.sub, "*": operator.mul, "negate": operator.neg, "abs": abs,
    "<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge,
    "==": operator.eq, "!=": operator.ne,
    "min": lambda a, b: b if b < a else a,
    "max": lambda a, b: b if b > a else a,
}  # fmt: skip
_ON_WHOLE: dict[str, Callable[..., Any]] = _ON_ANY | {
    "/": _quotient,
    "%": lambda a, b: a - b * _quotient(a, b),
    "^": _whole_power,
    "to_real": float,
}
_ON_OTHERS: dict[str, Callable[..., Any]] = _ON_ANY | {
    "/": operator.truediv, "%": np.fmod, "^": _in_double(np.power),
    "&&": operator.and_, "||": operator.or_, "!": operator.not_, "to_whole": int,
    "truncate": _truncate, "nearest": lambda x: _truncate(_round(x)),
    "round": _round, "floor": np.floor, "ceil": np.ceil, "sqrt": np.sqrt,
    "exp": _in_double(np.exp), "log": _in_double(np.log), "tanh": _in_double(np.tanh),
    "sin": _in_double(np.sin), "cos": _in_double(np.cos), "tan": _in_double(np.tan),
    "asin": _in_double(np.arcsin), "acos": _in_double(np.arccos),
    "atan": _in_double(np.arctan), "atan2": _in_double(np.arctan2),
}  # fmt: skip
