"""Seeded noise for the networks to train on. Their speed and size do not depend on the data."""

import json
from pathlib import Path

import numpy as np

ROWS = 120


def read(path):
    """The file gives the input's shape, whether it is an image, and the number of any classes."""
    wanted, random = json.loads(Path(path).read_bytes()), np.random.default_rng(0)
    shape = ROWS, *wanted["shape"]
    x = random.integers(0, 256, shape) if wanted["is_image"] else random.normal(size=shape)
    labels = {"y_label": np.arange(ROWS) % wanted["classes"]} if "classes" in wanted else {}
    return {"x": x, **labels}
