"""Links and scenario files of an earlier format, brought up to the present one."""

from collections.abc import Collection, Mapping

from majestic.core.checks import typed_number
from majestic.kit.links import former, version_1, version_2
from majestic.kit.scenario import FORMAT_VERSION

VERSIONS = range(1, FORMAT_VERSION + 1)
FORMER_DOCUMENTS = ("baseline_workload", "study_cell")
"""The keys whose values an older link has packed, and that are no settings now."""


def is_known(version: object) -> bool:
    return typed_number(version) in VERSIONS


def origin_of(query: Mapping[str, object]) -> str:
    """The screen that the link's scenario was opened from, if it also holds the one left there."""
    return "study" if "study_cell" in query else ""


def migrated(
    values: Mapping[str, object], version: object, screen: str = "", lost: Collection[str] = ()
) -> dict[str, object]:
    """`values` are as the link or file has them, with documents as JSON. It also named the `lost`.

    Whatever is malformed passes through, to be refused by name with the other settings.
    """
    found, number = dict(values), typed_number(version)
    if number == 1:
        found = version_1.upgraded(found)
    if number in (1, 2):
        found = version_2.upgraded(found, screen, lost)
    if tab := former.TABS.get(screen or "single", {}).get(str(found.get("tab"))):
        found["tab"] = tab
    return found
