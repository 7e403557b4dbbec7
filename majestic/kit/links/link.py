"""A scenario as a URL query, and back."""

import base64
import json
import zlib
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple
from urllib.parse import parse_qs, urlencode, urlsplit

from majestic.core.checks import InputError, shown
from majestic.core.files import parse_json
from majestic.kit.links import migrations
from majestic.kit.links.documents import DOCUMENTS, in_use, without_orphans
from majestic.kit.links.fragment import PACKED, joined, query_and_fragment
from majestic.kit.scenario import FORMAT_VERSION, SETTINGS, Scenario

MAX_LINK_CHARACTERS = 8000
MAX_UNPACKED_BYTES = 2**20
LOCAL_APP = "http://127.0.0.1:8501"

OMITTED = "omitted"
"""The key under which a link names what was too large for it."""

_ADDRESS_ALLOWANCE = 200
_SAME = "="
"""Inside a packed value, this means "the same as the link's top-level value of this key"."""


class Opened(NamedTuple):
    scenario: Scenario
    problems: list[str]


def to_query(scenario: Scenario) -> dict[str, str]:
    """The settings that are not at their defaults. A document that is too large is only named."""
    return dict(_query_of(scenario))


@lru_cache(maxsize=16)
def _query_of(scenario: Scenario) -> Mapping[str, str]:
    query, omitted = {"v": str(FORMAT_VERSION)}, []
    values = in_use(scenario).differences()
    for name, value in values.items():
        if name in DOCUMENTS:
            # A baseline often has the scenario's own rate table, and a link has no room for two.
            own = (key for key in values.keys() & DOCUMENTS if key != name)
            same = frozenset(key for key in own if vars(value).get(key) == values[key])
            text = _packed(name, value, same)
        else:
            text = SETTINGS[name].to_text(value)
        if text is None:
            omitted.append(name)
        else:
            query[name] = text
    while len(urlencode(query)) > MAX_LINK_CHARACTERS - _ADDRESS_ALLOWANCE:
        documents = (name for name in query if name in DOCUMENTS)
        omitted.append(max(documents, key=lambda name: len(query[name])))
        del query[omitted[-1]]
    return query | {OMITTED: ",".join(omitted)} if omitted else query


def to_link(scenario: Scenario, route: str = "", base_url: str = LOCAL_APP) -> str:
    return f"{base_url.rstrip('/')}/{route}?{query_and_fragment(to_query(scenario))}"


def too_large(scenario: Scenario) -> str | None:
    """Says what the scenario's link leaves out, if anything."""
    omitted = to_query(scenario).get(OMITTED)
    if omitted is None:
        return None
    labels = ", ".join(f"“{SETTINGS[name].label}”" for name in omitted.split(","))
    return (
        f"A link of {MAX_LINK_CHARACTERS:,} characters cannot hold {labels}, so a reload loses it. "
        "Keep and share the scenario file"
    )


def from_query(
    query: Mapping[str, Sequence[str]], previous: Scenario | None = None, screen: str = ""
) -> Opened:
    """Every value that can be used. `previous` supplies what was too large for the link."""
    length = sum(len(key) + len(text) + 2 for key, texts in query.items() for text in texts) - 1
    if length > MAX_LINK_CHARACTERS:
        limit = f"past the limit of {MAX_LINK_CHARACTERS:,}"
        return Opened(Scenario(), [f"The link has {length:,} characters, {limit}"])
    given: dict[str, list[str]] = {}
    for key, texts in query.items():
        given.setdefault(key.strip().lower(), []).extend(texts)
    values: dict[str, object] = {}
    problems = []
    for name, texts in given.items():
        try:
            values |= _values(name, texts, previous)
        except InputError as error:
            problems.append(str(error))
    # The app always writes a version, so a link without one was typed for the app as it is now.
    version = given.get("v", [FORMAT_VERSION])[0]
    values = {name: _resolved(value, values) for name, value in values.items()}
    scenario, refused = Scenario().with_valid(migrations.migrated(values, version, screen))
    asked = [*given, *",".join(given.get(OMITTED, [])).split(",")]
    return Opened(without_orphans(scenario, asked), problems + refused)


def _resolved(value: object, values: Mapping[str, object]) -> object:
    if not isinstance(value, dict):
        return value
    return value | {
        key: values[key] for key in value.keys() & DOCUMENTS & values.keys() if value[key] == _SAME
    }


def from_link(link: str) -> Opened:
    """From a whole URL, or from its query alone."""
    address, _, fragment = link.strip().partition("#")
    path, _, query = address.partition("?") if "?" in address else ("", "", address)
    if "=" not in query:
        query = "" if "://" in query else query
    route = path.rstrip("/").rpartition("/")[2]
    return from_query(joined(parse_qs(query, keep_blank_values=True), fragment), None, route)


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


def _values(name: str, texts: list[str], previous: Scenario | None) -> dict[str, object]:
    if len(set(texts)) != 1:
        raise InputError(f"The link gives {shown(name)} more than one value: {shown(texts)}")
    text = texts[0]
    if name == "v":
        if not migrations.is_known(text):
            raise InputError(
                f"v is {shown(text)}, but this release reads up to link format {FORMAT_VERSION}; "
                "values may be missing or mean something else"
            )
        return {}
    if name == PACKED:
        raise InputError(
            "The link has lost its packed values, which follow a #. "
            "Copy the whole link, and quote it in a shell"
        )
    if name == OMITTED:
        kept = previous.differences() if previous else {}
        if not all(part in kept for part in text.split(",")):
            raise InputError(
                f"The link omitted {shown(text)}, which was too large. Ask for the scenario file"
            )
        return {part: kept[part] for part in text.split(",")}
    return {name: _unpacked(name, text) if name in DOCUMENTS else text}


@lru_cache(maxsize=64)
def _packed(name: str, value: Any, same: frozenset[str]) -> str | None:
    """Base64url, unpadded, of zlib-compressed JSON; None if it would unpack past the limit."""
    whole = SETTINGS[name].to_json(value) | dict.fromkeys(sorted(same), _SAME)
    content = json.dumps(whole, separators=(",", ":")).encode()
    if len(content) > MAX_UNPACKED_BYTES:
        return None
    return base64.urlsafe_b64encode(zlib.compress(content, 9)).decode().rstrip("=")


def _unpacked(name: str, text: str) -> object:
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
