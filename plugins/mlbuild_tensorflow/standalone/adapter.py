"""Lets the training loop in runtime/ drive model.py with TensorFlow."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from device import configure
from layers import log
from model import INPUTS, Model
from numpy.typing import NDArray

Tensor = Any
Tensors = dict[str, Tensor]


class Adapter:
    def __init__(self, device: str, threads: int, frozen: Collection[str]) -> None:
        configure(device, threads)
        self._model = Model()
        self._variables = self._model.named_variables()
        for name in frozen:
            getattr(self._model, name).frozen = True

    def tensor(self, array: NDArray[np.float32]) -> Tensor:
        return tf.constant(array)

    def array(self, tensor: Tensor) -> NDArray[np.float32]:
        return np.array(tensor, order="C")

    def compile(self, function: Callable[..., object]) -> Any:
        return tf.function(function, autograph=False, jit_compile=False)

    def predict(self, weights: Tensors, inputs: Tensors) -> Tensors:
        self._model.load_weights(weights)
        outputs: Tensors = self._model(*(inputs[port] for port in INPUTS))
        return outputs

    def gradients(
        self,
        weights: Tensors,
        trainable: Sequence[str],
        inputs: Tensors,
        masks: Tensors,
        loss: Callable[[Tensors], Tensor],
    ) -> tuple[Tensor, Tensors, Tensors]:
        self._model.load_weights(weights)
        for name, mask in masks.items():
            getattr(self._model, name).mask = mask
        with tf.GradientTape() as tape:
            value = loss(self._model(*(inputs[port] for port in INPUTS), training=True))
        wanted = {name: self._variables[name] for name in trainable}
        found = tape.gradient(value, wanted, unconnected_gradients="zero")
        gradients = {name: tf.convert_to_tensor(found[name]) for name in trainable}
        state = {n: v.read_value() for n, v in self._variables.items() if n not in wanted}
        return value, gradients, weights | state

    def reshape(self, x: Tensor, shape: Sequence[int]) -> Tensor:
        return tf.reshape(x, shape)

    def sum(self, x: Tensor, axes: Sequence[int]) -> Tensor:
        return tf.reduce_sum(x, list(axes))

    def clip(self, x: Tensor, low: float, high: float) -> Tensor:
        return tf.clip_by_value(x, low, high)

    def sqrt(self, x: Tensor) -> Tensor:
        return tf.sqrt(x)

    def log(self, x: Tensor) -> Tensor:
        return log(x)

    def softplus(self, x: Tensor) -> Tensor:
        return tf.nn.softplus(x)

    def log_softmax(self, x: Tensor, axis: int) -> Tensor:
        return tf.nn.log_softmax(x, axis)
