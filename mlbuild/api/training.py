"""For backends: what the training loop asks of their `adapter.py`, `exact.py` and `group.py`."""

from mlbuild.runtime.framework import Framework, Group
from mlbuild.runtime.primitives import Primitives

__all__ = ["Framework", "Group", "Primitives"]
