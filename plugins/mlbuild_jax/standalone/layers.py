"""Layers as functions of their parameters. Channels follow the batch."""

from collections.abc import Callable, Sequence

import jax
import jax.numpy as jnp
from jax import Array, lax

Params = dict[str, Array]
Sizes = Sequence[int]
Borders = Sequence[tuple[int, int]]
Cell = Callable[[Array, Array, Array, Array], tuple[Array, Array]]
"""From the sums of the input and of the state, the state and the memory, to the next two."""


def by_layer(weights: Params) -> dict[str, Params]:
    """The tensors of a weights file, as the tree that a model takes."""
    params: dict[str, Params] = {}
    for name, tensor in weights.items():
        layer, _, role = name.rpartition(".")
        params.setdefault(layer, {})[role] = tensor
    return params


def dense(p: Params, x: Array) -> Array:
    return _biased(p, x @ p["weight"].T, x.ndim - 1)


def embed(table: Array, x: Array) -> Array:
    return table[x.astype(jnp.int32).clip(0, len(table) - 1)]


def conv(
    p: Params,
    x: Array,
    strides: Sizes,
    padding: Borders,
    dilation: Sizes | None = None,
    groups: int = 1,
) -> Array:
    y = lax.conv_general_dilated(x, p["weight"], strides, padding, None, dilation, None, groups)
    return _biased(p, y, 1)


def conv_transpose(p: Params, x: Array, strides: Sizes, crop: Borders) -> Array:
    kernel = jnp.flip(p["weight"], range(2, x.ndim)).swapaxes(0, 1)
    padding = [(k - 1 - a, k - 1 - b) for k, (a, b) in zip(kernel.shape[2:], crop, strict=True)]
    return _biased(p, lax.conv_general_dilated(x, kernel, [1] * len(crop), padding, strides), 1)


def max_pool(x: Array, kernel: Sizes, strides: Sizes, padding: Borders) -> Array:
    window = (1, 1, *kernel), (1, 1, *strides), ((0, 0), (0, 0), *padding)
    return jnp.asarray(lax.reduce_window(x, -jnp.inf, lax.max, *window))


def avg_pool(x: Array, kernel: Sizes, strides: Sizes, padding: Borders) -> Array:
    """Padded cells take no part."""
    window = (1, 1, *kernel), (1, 1, *strides), ((0, 0), (0, 0), *padding)
    covered = lax.reduce_window(jnp.ones_like(x[:1, :1]), 0.0, lax.add, *window)
    return jnp.asarray(lax.reduce_window(x, 0.0, lax.add, *window) / covered)


def standardize(p: Params, x: Array, axis: int) -> Array:
    return (x - _along(p["mean"], x, axis)) * _along(p["scale"], x, axis)


def batch_norm(
    p: Params, x: Array, training: bool, axis: int, epsilon: float, momentum: float
) -> tuple[Array, Params]:
    mean, variance = p["running_mean"], p["running_var"]
    if training:
        axes, count = [a for a in range(x.ndim) if a != axis], x.size // x.shape[axis]
        mean, variance = x.mean(axes), x.var(axes)
        seen = {"running_mean": mean, "running_var": variance * count / max(count - 1, 1)}
        p = p | {role: (1 - momentum) * p[role] + momentum * new for role, new in seen.items()}
    scale = p["weight"] / jnp.sqrt(variance + epsilon)
    return _biased(p, standardize({"mean": mean, "scale": scale}, x, axis), axis), p


def recurrent(p: Params, x: Array, cell: Cell, reverse: bool) -> Array:
    def step(carry: tuple[Array, Array], new: Array) -> tuple[tuple[Array, Array], Array]:
        carry = cell(new, carry[0] @ p["weight_hh_l0"].T + p["bias_hh_l0"], *carry)
        return carry, carry[0]

    zeros = jnp.zeros((len(x), p["weight_hh_l0"].shape[1]), x.dtype)
    sums = x.swapaxes(0, 1) @ p["weight_ih_l0"].T + p["bias_ih_l0"]
    return lax.scan(step, (zeros, zeros), sums, reverse=reverse)[1].swapaxes(0, 1)


def rnn_cell(new: Array, old: Array, state: Array, memory: Array) -> tuple[Array, Array]:
    return jnp.tanh(new + old), memory


def gru_cell(new: Array, old: Array, state: Array, memory: Array) -> tuple[Array, Array]:
    reset, update, _ = jnp.split(jax.nn.sigmoid(new + old), 3, 1)
    candidate = jnp.tanh(jnp.split(new, 3, 1)[2] + reset * jnp.split(old, 3, 1)[2])
    return (1 - update) * candidate + update * state, memory


def lstm_cell(new: Array, old: Array, state: Array, memory: Array) -> tuple[Array, Array]:
    admit, keep, candidate, show = jnp.split(new + old, 4, 1)
    memory = jax.nn.sigmoid(keep) * memory + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
    return jax.nn.sigmoid(show) * jnp.tanh(memory), memory


def _along(vector: Array, x: Array, axis: int) -> Array:
    return vector.reshape(-1, *[1] * (x.ndim - axis - 1))


def _biased(p: Params, x: Array, axis: int) -> Array:
    return x + _along(p["bias"], x, axis) if "bias" in p else x
