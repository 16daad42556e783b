"""A `.stream` test, ready to run: a model, and what to give it and expect of it at each tick."""

from msgspec import Struct

from mlbuild.diagnostics import Place
from mlbuild.ir.model import Model


class Allowed(Struct, frozen=True):
    """The values from `low` to `high`. An end that is None is open."""

    low: float | None
    high: float | None
    text: str


class Expectation(Struct, frozen=True):
    tick: int
    port: str
    values: list[Allowed]
    at: Place


class StreamTest(Struct, frozen=True):
    model: Model
    ticks: int
    inputs: dict[str, list[list[float] | str]]
    """For each port and tick: the values, or the path of an image."""
    expectations: list[Expectation]
