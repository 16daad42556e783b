"""For backends: what the training loop asks of the class `Adapter` in their `adapter.py`."""

from mlbuild.runtime.framework import Framework

__all__ = ["Framework"]
