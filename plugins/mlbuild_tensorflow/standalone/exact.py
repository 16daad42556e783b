"""Runs steps.py with TensorFlow, at the level `exact`."""

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from device import configure
from runtime import primitives

Tensor = Any
Sizes = tuple[int, ...]


class Primitives(primitives.Primitives):  # type: ignore[misc]
    xp = tf

    def __init__(self, device: str, threads: int) -> None:
        configure(device, threads)
        tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": True})

    tensor = staticmethod(tf.constant)
    cast = staticmethod(tf.cast)
    bitcast = staticmethod(tf.bitcast)
    take = staticmethod(tf.gather)
    add_rows = staticmethod(tf.math.unsorted_segment_sum)
    concat = staticmethod(tf.concat)
    matmul = staticmethod(tf.matmul)

    def compile(self, function: Callable[..., Any]) -> Any:
        return tf.function(function, autograph=False, jit_compile=False)

    def max(self, x: Tensor, axis: int) -> Tensor:
        return tf.reduce_max(x, axis, keepdims=True)

    def largest(self, x: Tensor) -> Tensor:
        return tf.maximum(tf.reduce_max(x), -tf.reduce_min(x))

    def sum(self, x: Tensor, axes: Sizes) -> Tensor:
        return tf.reduce_sum(x, axes, keepdims=True)

    def pad(self, x: Tensor, borders: Sequence[tuple[int, int]], value: float) -> Tensor:
        return tf.pad(x, borders, constant_values=value)
