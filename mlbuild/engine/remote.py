"""A folder that is reached through fsspec: on a shared disk, in S3, or elsewhere.

No wait for it is endless, what is written to it is whole or absent, and no message holds a secret.
"""

import hashlib
import os
import re
import threading
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import IO, Any, TypeVar

T = TypeVar("T")
_CHUNK = 1 << 20


class UnreachableError(Exception):
    """The message says why, in words that are safe to show."""


def without_secrets(url: str) -> str:
    """Less the user, the password and the query."""
    return re.sub(r"(?<=://).*@|\?.*", "", url) if "://" in url else url


def safe_reason(failure: Exception) -> str:
    """A library's own message may repeat a credential, unless it is about what is installed."""
    if isinstance(failure, ImportError) or "Protocol not known" in str(failure):
        return str(failure)
    return type(failure.__cause__ or failure).__name__


class RemoteFolder:
    def __init__(self, url: str, timeout: float, base: Path) -> None:
        """`timeout` is the most seconds to wait with no progress. A plain path starts at `base`."""
        self._url = url if "://" in url else str(base / Path(url).expanduser())
        self._timeout = timeout
        self._last_progress = 0.0

    def __str__(self) -> str:
        return without_secrets(self._url)

    def exists(self, name: str) -> bool:
        return bool(self._bounded(lambda fs, root: fs.exists(f"{root}/{name}")))

    def is_missing(self) -> bool:
        """Whether the folder on disk, or the bucket, is not there. Others cannot be told."""

        def action(fs: Any, root: str) -> bool:
            if "s3" in fs.protocol:
                return not fs.exists(root.partition("/")[0])
            return "file" in fs.protocol and not fs.exists(root)

        return self._bounded(action)

    def read(self, name: str) -> bytes | None:
        def action(fs: Any, root: str) -> bytes | None:
            try:
                return bytes(fs.cat_file(f"{root}/{name}"))
            except FileNotFoundError:
                return None

        return self._bounded(action)

    def download(self, name: str, path: Path, digest: str) -> bool:
        """Whether the file was there, with this SHA-256."""

        def action(fs: Any, root: str) -> bool:
            try:
                with fs.open(f"{root}/{name}", "rb") as source:
                    return self._copy(source, copy) == digest
            except FileNotFoundError:
                return False

        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as copy:  # closed here, so that a thread left behind cannot write
            return self._bounded(action)

    def write(self, name: str, source: IO[bytes], replace: bool = True) -> bool:
        """Whether it was written, which without `replace` it is only if it is new."""

        def action(fs: Any, root: str) -> bool:
            path = f"{root}/{name}"
            if not replace and fs.exists(path):
                return False
            try:
                self._write(fs, path, source, replace)
            except FileExistsError:
                return False
            return True

        return self._bounded(action)

    def _write(self, fs: Any, path: str, source: IO[bytes], replace: bool) -> None:
        if "s3" in fs.protocol:  # an object appears only once all of it has been sent
            file = fs.open(path, "wb" if replace else "xb", autocommit=False)
            with file:
                self._copy(source, file)
            file.commit()
            return
        partial = f"{path}.{os.urandom(6).hex()}.partial"
        fs.makedirs(path.rpartition("/")[0], exist_ok=True)
        try:
            with fs.open(partial, "wb") as file:
                self._copy(source, file)
            if "file" not in fs.protocol:
                fs.mv(partial, path)
            elif replace:
                Path(partial).replace(path)  # on Windows, `mv` would copy over a file that is there
            else:
                os.link(partial, path)  # fails if another writer came first
        finally:
            if fs.exists(partial):
                fs.rm_file(partial)

    def _copy(self, source: IO[bytes], destination: IO[bytes]) -> str:
        digest = hashlib.sha256()
        while chunk := source.read(_CHUNK):
            destination.write(chunk)
            digest.update(chunk)
            self._last_progress = time.monotonic()
        return digest.hexdigest()

    @cached_property
    def _file_system(self) -> tuple[Any, str]:
        import fsspec

        fs, root = fsspec.url_to_fs(self._url, use_listings_cache=False)
        return fs, root.rstrip("/")

    def _bounded(self, action: Callable[[Any, str], T]) -> T:
        """In a thread that can be left behind, since a dead mount ignores every time-out."""
        results: list[T] = []
        failures: list[Exception] = []

        def run() -> None:
            try:
                results.append(action(*self._file_system))
            except Exception as failure:  # each file system has its own
                failures.append(failure)

        thread = threading.Thread(target=run, daemon=True)
        self._last_progress = time.monotonic()
        thread.start()
        while (
            thread.is_alive()
            and (left := self._last_progress + self._timeout - time.monotonic()) > 0
        ):
            thread.join(left)
        if not results:
            reason = safe_reason(failures[0]) if failures else f"no answer in {self._timeout:g} s"
            raise UnreachableError(f"cannot use {self}: {reason}")
        return results[0]
