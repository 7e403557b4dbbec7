"""The parts of the time: its terms, with the transfer split into link and memory wait."""

from typing import NamedTuple

from majestic.server.equations import TERMS


class Part(NamedTuple):
    attribute: str
    label: str
    term: str
    """The name of the term that it belongs to."""


_OF_TRANSFER = {
    "transfer": Part("link_ns", "Link transfer", "transfer"),
    "memory": Part("memory_wait_ns", "Memory wait", "transfer"),
}
PARTS: dict[str, Part] = {}
"""Keyed by the value of `bottleneck` that names each."""
for _name, _term in TERMS.items():
    _own = {_name: Part(_term.attribute, _term.label, _name)}
    PARTS |= _OF_TRANSFER if _name == "transfer" else _own
