"""The C target: the whole root component as dependency-free C99."""

from typing import Literal

from mlbuild.api import Target, TargetSettings, hookimpl
from mlbuild_c.compiler import compiler_versions


class Settings(TargetSettings, frozen=True, kw_only=True):
    platform: Literal["host"] = "host"
    precision: Literal["float32"] = "float32"


@hookimpl
def mlbuild_extensions() -> list[Target]:
    target = Target(
        name="c",
        settings=Settings,
        emit="mlbuild_c.package:emit",
        load="mlbuild_c.runner:Runner",
        tools=lambda settings: compiler_versions(),
    )
    return [target]
