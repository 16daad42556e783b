"""`"module:name"` references, which let tasks name code and remain plain data."""

import importlib
from collections.abc import Callable
from typing import Any

Reference = str | Callable[..., Any]
"""A top-level function or class, or its `"module:name"`, which puts off the import."""


def spell(reference: Reference) -> str:
    if isinstance(reference, str):
        return reference
    return f"{reference.__module__}:{reference.__qualname__}"


def resolve(reference: str) -> Any:
    module, _, name = reference.partition(":")
    return getattr(importlib.import_module(module), name)
