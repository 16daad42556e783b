"""Lets the training loop in runtime/ drive model.py with TensorFlow."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from model import INPUTS, Model
from numpy.typing import NDArray
from runtime.framework import no_gpu

Tensor = Any
Tensors = dict[str, Tensor]


class Adapter:
    def __init__(self, device: str, threads: int, frozen: Collection[str]) -> None:
        _configure(device, threads)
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
        return tf.math.log(x)

    def softplus(self, x: Tensor) -> Tensor:
        return tf.nn.softplus(x)

    def log_softmax(self, x: Tensor, axis: int) -> Tensor:
        return tf.nn.log_softmax(x, axis)


def _configure(device: str, threads: int) -> None:
    gpus, index = tf.config.list_physical_devices("GPU"), int(device.partition(":")[2] or 0)
    if device != "cpu" and index >= len(gpus):
        raise no_gpu(device, "tensorflow")
    tf.config.set_visible_devices([] if device == "cpu" else gpus[index], "GPU")
    if device != "cpu":  # or else it takes all its memory, and no other task can use the GPU
        tf.config.experimental.set_memory_growth(gpus[index], True)
    tf.config.threading.set_intra_op_parallelism_threads(threads)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.experimental.enable_op_determinism()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    # It would turn x / sqrt(y) into x * rsqrt(y), which differs between processors.
    tf.config.optimizer.set_experimental_options({"arithmetic_optimization": False})
