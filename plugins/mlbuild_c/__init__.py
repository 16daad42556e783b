"""The C target: the whole root component as dependency-free C99."""

from mlbuild.api import Target, hookimpl
from mlbuild_c.platforms import tool_versions
from mlbuild_c.settings import Board, Settings

MLBUILD_API = 1


@hookimpl
def mlbuild_extensions() -> list[Target]:
    target = Target(
        name="c",
        settings=Settings,
        emit="mlbuild_c.package:emit",
        load="mlbuild_c.runner:Runner",
        estimate="mlbuild_c.package:estimate",
        tools=tool_versions,
        files=lambda settings: (
            settings.platform.files if isinstance(settings.platform, Board) else ()
        ),
        quantizes=lambda settings: settings.precision == "int8",
    )
    return [target]
