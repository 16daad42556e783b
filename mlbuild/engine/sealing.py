"""The form of all that the engine stores: JSON with a version, after a line with its checksum."""

import hashlib
from typing import Any, TypeVar

import msgspec

from mlbuild.diagnostics import check_format

T = TypeVar("T")
FORMAT = 1


class _Envelope(msgspec.Struct):
    format: int
    value: msgspec.Raw = msgspec.Raw(b"null")


def seal(value: Any) -> bytes:
    body = msgspec.json.encode({"format": FORMAT, "value": value})
    return hashlib.sha256(body).hexdigest().encode() + b"\n" + body


def unseal(content: bytes, kind: type[T], file: object) -> T | None:
    """Nothing if it is damaged. A sound one of a newer format is refused."""
    checksum, _, body = content.partition(b"\n")
    if hashlib.sha256(body).hexdigest().encode() != checksum:
        return None
    try:
        envelope = msgspec.json.decode(body, type=_Envelope)
        check_format(envelope.format, FORMAT, file)
        return msgspec.json.decode(envelope.value, type=kind)
    except msgspec.DecodeError:
        return None
