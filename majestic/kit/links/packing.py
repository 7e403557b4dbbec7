"""A document's JSON as text for a link: compressed with zlib, in unpadded base64url."""

import base64
import json
import zlib

from majestic.core.checks import InputError, shown
from majestic.core.files import parse_json

MAX_UNPACKED_BYTES = 2**20


def compact_json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":")).encode()


def packed(content: bytes) -> str | None:
    """None if it would unpack past the limit."""
    if len(content) > MAX_UNPACKED_BYTES:
        return None
    return base64.urlsafe_b64encode(zlib.compress(content, level=9)).decode().rstrip("=")


def unpacked(name: str, text: str) -> object:
    """`name` is the link's key, for a refusal."""
    inflater = zlib.decompressobj()
    try:
        content = inflater.decompress(base64.urlsafe_b64decode(text + "=="), MAX_UNPACKED_BYTES + 1)
        if inflater.eof and len(content) <= MAX_UNPACKED_BYTES:
            return parse_json(content)
    except (ValueError, zlib.error, RecursionError):
        content = b""
    if len(content) > MAX_UNPACKED_BYTES:
        raise InputError(f"{name} unpacks past the limit of 1 MB")
    raise InputError(f"{name} is damaged or cut short; got {shown(text)}")
