"""The learning rate at each step."""

import math

from .framework import Json


def learning_rate(optimizer: Json, step: int, steps: int, steps_per_epoch: int) -> float:
    """`step` counts from 0. Without a `step_size`, the period is one epoch."""
    rate: float = optimizer["learning_rate"]
    decay = optimizer.get("learning_rate_decay")
    period = optimizer.get("step_size") or steps_per_epoch
    least: float = min(optimizer.get("learning_rate_minimum", 0.0), rate)
    match optimizer["learning_rate_policy"], decay:
        case "step", float():
            rate *= _power(decay, step // period)
        case "exp", float():
            rate *= _power(decay, step / period)
        case "inv", float():
            rate *= _power(1 + decay * step / period, -optimizer["power"])
        case "sigmoid", float():
            rate /= 1 + _power(math.e, decay * (step - period))
        case "poly", _:
            rate *= _power(1 - step / steps, optimizer["power"])
        case "cosine", _:
            rate = least + (rate - least) * (1 + math.cos(math.pi * step / steps)) / 2
    return max(rate, least)


def _power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except OverflowError:
        return math.inf
