"""The kinds of setting, which now lie below the models."""

from majestic._settings import (
    MAX_TEXT_LENGTH,
    Choice,
    Choices,
    Document,
    Flag,
    Number,
    Setting,
    Text,
    declare,
    log_stops,
    settings_of,
)

__all__ = [
    "MAX_TEXT_LENGTH",
    "Choice",
    "Choices",
    "Document",
    "Flag",
    "Number",
    "Setting",
    "Text",
    "declare",
    "log_stops",
    "settings_of",
]
