"""Random numbers that depend on the seed and their purpose alone, and not on earlier draws.

So a resumed run needs no saved generator, and a new layer leaves the others as they were.
"""

import hashlib
import math
from collections.abc import Sequence

import numpy as np

from .framework import Array


def generator(seed: int, *purpose: str | int) -> np.random.Generator:
    digest = hashlib.sha256(repr((seed, *purpose)).encode()).digest()
    return np.random.Generator(np.random.PCG64(int.from_bytes(digest, "little")))


def dropout_mask(random: np.random.Generator, shape: Sequence[int], rate: float) -> Array:
    """0 where a value is dropped, and 1 / (1 - rate) where it is kept."""
    count = math.prod(shape)
    words = random.bit_generator.random_raw(-(-count // 4)).astype("<u8", copy=False)
    kept = words.view("<u2")[:count] >= min(round(rate * 2**16), 2**16 - 1)
    return np.multiply(kept, np.float32(1 / (1 - rate)), dtype=np.float32).reshape(shape)
