"""The plugin kit's random uses of every layer, which other tests draw on too."""

from mlbuild.testing.layer_cases import KINDS, case_model

__all__ = ["KINDS", "case_model"]
