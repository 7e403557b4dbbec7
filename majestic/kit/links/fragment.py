"""Packed values go after a link's #, which a browser never sends, so no proxy can log them."""

import zlib
from collections.abc import Mapping, Sequence
from urllib.parse import parse_qs, urlencode

from majestic.kit.links.documents import DOCUMENTS

Query = dict[str, list[str]]

PACKED = "packed"
"""The query's key for a checksum of that part. It shows when the part has changed, or is lost."""


def split(query: Mapping[str, Sequence[str]]) -> tuple[Query, str]:
    """The keys that go before the #, and the text after it."""
    packed = {key: texts for key, texts in query.items() if key.strip().lower() in DOCUMENTS}
    visible = {key: list(texts) for key, texts in query.items() if key not in packed}
    if fragment := urlencode(packed, doseq=True):
        visible[PACKED] = [f"{zlib.crc32(fragment.encode()):08x}"]
    return visible, fragment


def joined(visible: Mapping[str, Sequence[str]], fragment: str) -> Query:
    """The reverse of `split`. The checksum is kept only if the fragment is lost, to report that."""
    query = {key: list(texts) for key, texts in visible.items()}
    if "=" in fragment:
        query.pop(PACKED, None)
        for key, texts in parse_qs(fragment, keep_blank_values=True).items():
            query.setdefault(key, []).extend(texts)
    return query


def query_and_fragment(query: Mapping[str, str]) -> str:
    """All that follows a link's question mark."""
    visible, fragment = split({key: [text] for key, text in query.items()})
    return urlencode(visible, doseq=True, safe=",:") + (f"#{fragment}" if fragment else "")
