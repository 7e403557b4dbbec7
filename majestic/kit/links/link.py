"""A scenario as a URL query, and back."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlencode, urlsplit

from majestic.core.checks import InputError, shown
from majestic.kit.links import migrations
from majestic.kit.links.documents import DOCUMENTS, in_use
from majestic.kit.links.fragment import PACKED, Query, joined, query_and_fragment
from majestic.kit.links.packing import compact_json, packed, unpacked
from majestic.kit.scenario import FORMAT_VERSION, SETTINGS, Scenario

MAX_LINK_CHARACTERS = 8000
LOCAL_APP = "http://127.0.0.1:8501"

OMITTED = "omitted"
"""The key under which a link names each document that was too large for it, as `key:checksum`."""
OPENED_FROM = "opened_from"
"""The key of a visit's trail. It is the session's, and no part of the scenario."""

_ADDRESS_ALLOWANCE = 200
_SAME = "="
"""Inside a packed value, this means "the same as the link's top-level value of this key"."""


class Opened(NamedTuple):
    scenario: Scenario
    problems: list[str]


class _Written(NamedTuple):
    query: Mapping[str, str]
    omitted: Mapping[str, str]
    """By setting, the name that the query gives in place of a document."""


def to_query(scenario: Scenario) -> dict[str, str]:
    """The settings that are not at their defaults. A document that is too large is only named."""
    return dict(_written(scenario).query)


def to_link(scenario: Scenario, route: str = "", base_url: str = LOCAL_APP) -> str:
    return f"{base_url.rstrip('/')}/{route}?{query_and_fragment(to_query(scenario))}"


def left_out(scenario: Scenario) -> dict[str, Any]:
    """The documents that are too large for the link, by the names that it gives them."""
    return {name: scenario.own(setting) for setting, name in _written(scenario).omitted.items()}


def too_large(scenario: Scenario) -> str | None:
    """Says what the scenario's link leaves out, if anything."""
    labels = ", ".join(f"“{SETTINGS[name].label}”" for name in _written(scenario).omitted)
    if not labels:
        return None
    return (
        f"A link of {MAX_LINK_CHARACTERS:,} characters cannot hold {labels}, so a reload loses it. "
        "Keep and share the scenario file"
    )


@lru_cache(maxsize=16)
def _written(scenario: Scenario) -> _Written:
    values = in_use(scenario).differences()
    documents = {name: value for name, value in values.items() if name in DOCUMENTS}
    query = {"v": str(FORMAT_VERSION)}
    for name, value in values.items():
        if name not in DOCUMENTS:
            query[name] = SETTINGS[name].to_text(value)
            continue
        # A baseline often has the scenario's own rate table, and a link has no room for two.
        same = [key for key in documents if key != name and vars(value).get(key) == documents[key]]
        if text := _packed(name, value, tuple(same)):
            query[name] = text
    while len(urlencode(query)) > MAX_LINK_CHARACTERS - _ADDRESS_ALLOWANCE:
        del query[max((name for name in documents if name in query), key=lambda x: len(query[x]))]
    omitted = {name: _name_of(name, documents[name]) for name in documents if name not in query}
    if omitted:
        query[OMITTED] = ",".join(omitted.values())
    return _Written(query, omitted)


@lru_cache(maxsize=64)
def _packed(name: str, document: Any, same: tuple[str, ...]) -> str | None:
    return packed(compact_json(SETTINGS[name].to_json(document) | dict.fromkeys(same, _SAME)))


@lru_cache(maxsize=16)
def _name_of(name: str, document: Any) -> str:
    """With a checksum, so that no two files ever stand under one address."""
    digest = hashlib.sha256(compact_json(SETTINGS[name].to_json(document))).hexdigest()
    return f"{name}:{digest[:8]}"


def from_link(link: str, screen: str = "") -> Opened:
    """From a whole URL, or from its query alone. `screen` stands in for that of its route."""
    address, _, fragment = link.strip().partition("#")
    path, _, query = address.partition("?") if "?" in address else ("", "", address)
    if "://" in query and "=" not in query:
        query = ""
    route = path.rstrip("/").rpartition("/")[2]
    whole = joined(parse_qs(query, keep_blank_values=True), fragment)
    return from_query(whole, screen=screen or route)


def from_query(
    query: Mapping[str, Sequence[str]], kept: Mapping[str, Any] | None = None, screen: str = ""
) -> Opened:
    """Every value that can be used. `kept` supplies documents that were `left_out` of links."""
    length = sum(len(key) + len(text) + 2 for key, texts in query.items() for text in texts) - 1
    if length > MAX_LINK_CHARACTERS:
        limit = f"past the limit of {MAX_LINK_CHARACTERS:,}"
        return Opened(Scenario(), [f"The link has {length:,} characters, {limit}"])
    given: Query = {}
    for key, texts in query.items():
        given.setdefault(key.strip().lower(), []).extend(texts)
    # The app always writes a version, so a link without one was typed for the app as it is now.
    version = given.get("v", [FORMAT_VERSION])[0]
    read = _LinkValues(kept or {})
    for name, texts in given.items():
        read.add(name, texts)
    values = {name: _resolved(value, read.values) for name, value in read.values.items()}
    values = migrations.migrated(values, version, screen, lost=read.lost)
    scenario, refused = Scenario().with_valid(values)
    return Opened(scenario, read.problems + refused)


class _LinkValues:
    """A link's values, taken key by key, and a message for each that cannot be."""

    def __init__(self, kept: Mapping[str, Any]) -> None:
        self._kept = kept
        self.values: dict[str, object] = {}
        self.problems: list[str] = []
        self.lost: list[str] = []
        """The keys whose values were meant to be there."""

    def add(self, name: str, texts: list[str]) -> None:
        if len(set(texts)) != 1:
            self._lose(name, f"The link gives {shown(name)} more than one value: {shown(texts)}")
        elif name == "v":
            self._check_version(texts[0])
        elif name == PACKED:
            advice = "Copy the whole link, and quote it in a shell"
            self._lose(name, f"The link has lost its packed values, which follow a #. {advice}")
        elif name == OMITTED:
            self._add_omitted(texts[0].split(","))
        elif name in DOCUMENTS or name in migrations.FORMER_DOCUMENTS:
            self._add_packed(name, texts[0])
        elif name != OPENED_FROM:
            self.values[name] = texts[0]

    def _check_version(self, text: str) -> None:
        if not migrations.is_known(text):
            self.problems.append(
                f"v is {shown(text)}, but this release reads up to link format {FORMAT_VERSION}; "
                "values may be missing or mean something else"
            )

    def _add_omitted(self, names: list[str]) -> None:
        for name in names:
            key = name.partition(":")[0]
            if name in self._kept:
                self.values[key] = self._kept[name]
            else:
                advice = "Ask for the scenario file"
                self._lose(key, f"The link omitted {shown(key)}, which was too large. {advice}")

    def _add_packed(self, name: str, text: str) -> None:
        try:
            self.values[name] = unpacked(name, text)
        except InputError as error:
            self._lose(name, str(error))

    def _lose(self, name: str, problem: str) -> None:
        self.lost.append(name)
        self.problems.append(problem)


def _resolved(value: object, values: Mapping[str, object]) -> object:
    """With the link's own document wherever a packed value says that it has the same."""
    if not isinstance(value, dict):
        return value
    same = [key for key in DOCUMENTS if key in values and value.get(key) == _SAME]
    return value | {key: values[key] for key in same}


def address_of(link: str, routes: Sequence[str]) -> tuple[str, str]:
    """A link's base URL and route."""
    try:
        parts = urlsplit(link.strip())
    except ValueError as error:
        raise InputError(f"The link {shown(link)} is not a URL: {error}") from None
    folder, _, last = parts.path.rstrip("/").rpartition("/")
    path, route = (folder, last) if last in routes else (parts.path.rstrip("/"), "")
    is_web = parts.scheme in ("http", "https") and parts.netloc
    return f"{parts.scheme}://{parts.netloc}{path}" if is_web else LOCAL_APP, route
