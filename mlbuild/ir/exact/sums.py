"""Sums that have no rounding error, and so give the same bits in any order.

The operands are first rounded to a grid, a power of two below their largest value, that is coarse
enough for every partial sum to fit a float64.
"""

import math
from collections.abc import Callable, Sequence

from mlbuild.ir.exact.terms import Term, spelled_size

_SMALLEST = 2.0**-60
"""No grid is finer than this one's, so it never matters whether a processor has denormals."""
_MOST_BITS = 22  # that adding a float32 can leave


def _bits_of(count: int) -> int:
    return (count - 1).bit_length()


def _leading_power(x: Term, is_by_row: bool = True) -> Term:
    """The largest power of two that is not above all of the magnitudes, by Rump's method."""
    if is_by_row and x.program.keeps_rows_apart and x.shape[0] < 0:
        rows = abs(x).reshape(x.shape[0], math.prod(x.shape[1:]))
        most = largest(rows, 1).reshape(x.shape[0], *[1] * len(x.shape[1:]))
    else:
        most = x.call("xp.largest({0})", shape=())
    raised = most.clip(_SMALLEST) * (2.0**23 + 1)
    return raised - raised * (1 - 2.0**-24)


def _rounded(x: Term, power: Term, bits: int) -> Term:
    """Adding a large number drops the low bits."""
    large = power * (1.5 * 2.0 ** ((24 if x.dtype == "float32" else 53) - bits))
    return x + large - large


def summable(x: Term, count: int, is_by_row: bool = False) -> Term:
    """In float64, on a grid on which `count` of its values add up exactly."""
    power = _leading_power(x.fixed, is_by_row).cast("float64")
    return _rounded(x.cast("float64"), power, min(50, 53 - _bits_of(count)))


def _sum(x: Term, axes: Sequence[int]) -> Term:
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return x.call(f"xp.sum({{0}}, {tuple(axes)})", shape=shape).cast("float32")


def total(x: Term, axes: Sequence[int]) -> Term:
    """The axes are kept."""
    if not (axes := [axis for axis in axes if x.shape[axis] != 1]):
        return x
    count = x.program.count([x.shape[axis] for axis in axes])
    result = _sum(summable(x, count, is_by_row=0 not in axes), axes)
    return result.derived((x, lambda g: g.broadcast(x.shape)))


def size_of(x: Term, axes: Sequence[int]) -> Term:
    return x.program.constant(spelled_size(math.prod(x.shape[axis] for axis in axes)))


def largest(x: Term, axis: int) -> Term:
    """The axis is kept. Values that tie share the gradient."""
    shape = *x.shape[:axis], 1, *x.shape[axis + 1 :]
    result = x.call(f"xp.max({{0}}, {axis})", shape=shape)
    return result.derived((x, lambda g: x.equal(result) * (g / total(x.equal(result), [axis]))))


def product(
    a: Term,
    b: Term,
    bias: Term | None = None,
    arrange: Callable[[Term], Term] = lambda x: x,
    is_turned: bool = False,
) -> Term:
    """arrange(a) @ b + bias. `arrange` only moves values, so `a` is rounded before it is copied.

    With `is_turned`, `b` is given transposed. One grid serves the product and its gradients.
    """
    left, count = arrange(a), a.program.count
    *outer, rows, depth = left.shape
    sums = [depth, *[rows] * b.is_trained, *[b.shape[-1 - is_turned]] * a.is_trained]
    sums += [rows] * bool(bias and bias.is_trained)
    bits = min(_MOST_BITS, (53 - _bits_of(max(count([size]) for size in sums))) // 2)

    def on_grid(x: Term) -> Term:
        return _rounded(x.fixed, _leading_power(x.fixed), bits).cast("float64")

    def times(x: Term, y: Term, turns_x: bool, turns_y: bool) -> Term:
        shape = *outer, x.shape[-2 + turns_x], y.shape[-1 - turns_y]
        template = f"xp.matmul({{0}}, {{1}}, {turns_x}, {turns_y})"
        return x.call(template, y, shape=shape).cast("float32")

    def back_to_b(g: Term) -> Term:
        return times(on_grid(g), x, True, False) if is_turned else times(x, on_grid(g), True, False)

    x, y = arrange(on_grid(a)), on_grid(b)
    result = times(x, y, False, is_turned)
    return (result + bias.fixed if bias else result).derived(
        (left, lambda g: times(on_grid(g), y, False, not is_turned)),
        (b, back_to_b),
        (bias or 0.0, lambda g: _sum(on_grid(g), [len(outer)])),
    )
