"""The libraries that an extension needs, found without importing them."""

import sys
from collections.abc import Iterable

from mlbuild.diagnostics import Key, listing, mistake
from mlbuild.runtime import installed


def needed_versions(libraries: Iterable[str], user: str, at: Key) -> dict[str, str]:
    versions = {name.partition("|")[0]: installed.version(name) for name in libraries}
    if missing := [name for name, version in versions.items() if version is None]:
        message = f"{user} needs {listing(missing)}, not found in this Python"
        help = f"run `{sys.executable} -m pip install {' '.join(missing)}`"
        raise mistake("missing-tool", message, at, help)
    return {name: str(version) for name, version in versions.items()}
