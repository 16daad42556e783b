"""Turns stored labels into what a loss compares with, and says how much each value counts."""

from collections.abc import Iterable

import numpy as np

from .dataset import pieces
from .framework import Array, Json

IGNORED = -1
"""The stored class of a label that the loss is to ignore."""


class Targets:
    def __init__(self, objective: Json, label: Json, class_weights: Array | None) -> None:
        self._shape, self._axis = objective["shape"], objective["axis"] + 1
        self._form = label["form"]
        self._class_weights = class_weights

    def of(self, labels: Array) -> tuple[Array, Array, float]:
        """The target, each value's share in the mean, and the batch's weight in a longer mean."""
        if self._form == "index":
            indices = np.expand_dims(labels, self._axis)
            classes = np.arange(self._shape[self._axis - 1])
            target = indices == classes.reshape(-1, *[1] * (len(self._shape) - self._axis))
        else:
            indices = target = labels.reshape(-1, *self._shape)
        weights = indices != IGNORED if self._form == "index" else np.ones((), bool)
        if self._class_weights is not None:
            weights = weights * self._class_weights[indices.astype(int)]
        weights = np.broadcast_to(weights, target.shape).astype(np.float32)
        mass = float(weights.sum(dtype=float))
        return target.astype(np.float32), weights / np.float32(mass or 1), mass


def class_weights(
    setting: str | list[float] | Json | None, label: Json, labels: Array
) -> Array | None:
    """`balanced` weighs each class by the inverse of its frequency among `labels`."""
    if setting is None or label["form"] == "values":
        return None
    classes = label["classes"]
    if isinstance(setting, dict):
        return np.array([setting.get(name, 1.0) for name in classes])
    if isinstance(setting, list):
        return np.array(setting)
    counts = _counts(pieces(labels), len(classes))
    return np.asarray(counts.sum() / (len(classes) * np.maximum(counts, 1)))


def _counts(parts: Iterable[Array], classes: int) -> Array:
    counts = np.zeros(classes, int)
    for part in parts:
        counts += np.bincount(part[part != IGNORED].astype(int), minlength=classes)
    return counts
