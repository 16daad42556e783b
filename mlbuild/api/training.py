"""For backends: what the training loop asks of their `adapter.py` and their `exact.py`."""

from mlbuild.runtime.framework import Framework
from mlbuild.runtime.primitives import Primitives

__all__ = ["Framework", "Primitives"]
