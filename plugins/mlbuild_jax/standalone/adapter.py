"""Lets the training loop in runtime/ drive model.py with JAX."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from device import configure
from layers import by_layer
from model import INPUTS, apply
from numpy.typing import NDArray

Tensors = dict[str, jax.Array]


class Adapter:
    compile = staticmethod(jax.jit)
    reshape, sum = staticmethod(jnp.reshape), staticmethod(jnp.sum)
    sqrt, log = staticmethod(jnp.sqrt), staticmethod(jnp.log)
    softplus, log_softmax = staticmethod(jax.nn.softplus), staticmethod(jax.nn.log_softmax)

    def __init__(self, device: str, threads: int, frozen: Collection[str]) -> None:
        self._device = configure(device, threads)
        self._frozen = frozen

    def tensor(self, array: NDArray[np.float32]) -> Any:
        return jax.device_put(np.array(array), self._device)  # on a CPU it shares the memory

    def array(self, tensor: jax.Array) -> NDArray[np.float32]:
        return np.array(tensor, order="C")

    def predict(self, weights: Tensors, inputs: Tensors) -> Any:
        return apply(by_layer(weights), *(inputs[port] for port in INPUTS))[0]

    def gradients(
        self,
        weights: Tensors,
        trainable: Sequence[str],
        inputs: Tensors,
        masks: Tensors,
        loss: Callable[[Tensors], jax.Array],
    ) -> tuple[jax.Array, Tensors, Tensors]:
        def objective(own: Tensors) -> tuple[jax.Array, dict[str, Tensors]]:
            given = by_layer(weights | own), *(inputs[port] for port in INPUTS)
            outputs, params = apply(*given, training=True, masks=masks, frozen=self._frozen)
            return loss(outputs), params

        own = {name: weights[name] for name in trainable}
        (value, params), gradients = jax.value_and_grad(objective, has_aux=True)(own)
        moved = {f"{layer}.{role}": x for layer, p in params.items() for role, x in p.items()}
        return value, gradients, moved

    def clip(self, x: jax.Array, low: float, high: float) -> jax.Array:
        return jnp.where(x < low, low, jnp.where(x > high, high, x))  # `clip` halves a tie's slope
