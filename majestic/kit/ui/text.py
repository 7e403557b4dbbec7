"""Users' text in Streamlit's Markdown, where it must stay text."""

import re

_INERT = re.compile(r"[(“'\"]*(?:[^\W_]|[%±×°³⁻+/=✓✗]|(?<=[^\W_])[-_.,'](?=[^\W_]))*[)”'\",.;:?]*")


def as_text(message: str) -> str:
    """Wraps in a code span each word that Markdown, an emoji code or an autolink could act on.

    Backslashes would not do: Streamlit finds links and emoji after it has read the escapes.
    """
    return " ".join(word if _is_inert(word) else _code(word) for word in message.split())


def _is_inert(word: str) -> bool:
    return bool(_INERT.fullmatch(word)) and "www." not in word.lower()


def _code(word: str) -> str:
    fence = "`" * (1 + max(map(len, re.findall("`+", word)), default=0))
    return f"{fence} {word} {fence}" if "`" in word else f"`{word}`"
