"""The action that downloads a dataset's file. Its key is the file's digest, so it runs once."""

import shutil
from typing import Any

import fsspec

from mlbuild.api import BuildError, Context, error
from mlbuild.diagnostics import byte_size
from mlbuild.engine.files import file_digest
from mlbuild.engine.remote import safe_reason, without_secrets


def fetch(context: Context) -> dict[str, Any]:
    url, at, path = (
        context.hints["url"],
        context.hints["key"],
        context.output / context.params["name"],
    )
    # Over HTTP this reads in one request, since not every server offers ranges.
    options = {"block_size": 0} if url.startswith(("http:", "https:")) else {}
    shown = without_secrets(url)
    try:
        with fsspec.open(url, "rb", **options) as source, path.open("wb") as copy:
            shutil.copyfileobj(source, copy, 1 << 20)
    except Exception as failure:  # each file system has its own
        help = "check the address and your access to it, or download the file and give its path"
        raise BuildError(
            error("fetch-failed", f"cannot fetch {shown}: {safe_reason(failure)}", at, help)
        ) from None
    if (found := file_digest(path)) != context.params["sha256"]:
        help = "if the file was meant to change, update `sha256`"
        raise BuildError(error("wrong-digest", f"{shown} has the sha256 {found}", at, help))
    return {"summary": byte_size(path.stat().st_size)}
