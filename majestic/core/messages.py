"""A message that knows which of its words are settings' names, and which are rows' numbers.

It is a string, and prints as it stands. A caller who has other words for the settings, or who
numbers the rows in another way, can word it again without searching its text.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Self


class Name(NamedTuple):
    """A setting or an argument, as a program or a link calls it."""

    key: str

    def __str__(self) -> str:
        return self.key


class RowNumber(NamedTuple):
    """Counted from 1 at the top of a file."""

    line: int

    def __str__(self) -> str:
        return str(self.line)


class Message(str):
    """Its parts, end to end. Within an f-string it is plain text; as a part, it keeps its own."""

    parts: list[str | Name | RowNumber]

    def __new__(cls, *parts: str | Name | RowNumber) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = []
        for part in parts:
            message.parts += part.parts if isinstance(part, Message) else [part]
        return message

    @classmethod
    def joined(cls, separator: str, messages: Sequence["Message"]) -> Self:
        parts = [part for message in messages for part in (separator, message)]
        return cls(*parts[1:])

    def renamed(self, names: Mapping[str, str]) -> str:
        """With other words for these settings."""
        return "".join(
            names.get(part.key, part.key) if isinstance(part, Name) else str(part)
            for part in self.parts
        )

    def counted_below_header(self) -> str:
        """For a table whose header is its first line, and has no number."""
        return "".join(
            str(part.line - 1 if isinstance(part, RowNumber) else part) for part in self.parts
        )
