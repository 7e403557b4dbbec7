"""What has changed since version 2 of the format. A change of default, key or tab is one line here.

Each line holds wherever its key can stand: in the scenario, a baseline, a fit and a study.
"""

from collections.abc import Callable, Mapping
from typing import Any

DEFAULTS: dict[str, object] = {
    "allow_split": False,
    "roofline_chips": ["a100_sxm_40gb", "h100_sxm"],
}
"""Version 2's default for each key that now has another, as a scenario file writes it."""

RENAMED: dict[str, str] = {
    "concurrency": "held_users",
}
"""Each key of version 2 with its present name."""

DROPPED: set[str] = {
    "measure",
}
"""The keys of version 2 that nothing reads now."""

CONVERTED: dict[str, Callable[[Any], Mapping[str, object]]] = {}
"""Each key whose values have changed, with what gives the present keys and values for one of them.

It is handed a link's text or a file's JSON, unchecked, and passes on what it does not know.
"""

TABS = {
    "single": {"figures": "map", "rate": "map"},
    "roofline": {"losses": "chips"},
    "batch": {"busy": "throughput", "budget": "throughput"},
    "sram": {"depth": "budget"},
    "tiling": {"ranking": "scaling"},
    "compare": {"calibrate": "presets"},
    "workload": {"roofs": "gemms", "edit": "gemms", "memory": "gpus", "batches": "gpus"},
    "serving": {"tie": "speed", "step": "why", "users": "speed"},
    "hardware": {"rates": "fit", "questions": "figures"},
    "study": {"edit": "jobs"},
    "array": {"stream": "cycles", "dataflows": "grids", "published": "convolution"},
    "link": {"throughput": "utilisation", "size": "utilisation", "maps": "utilisation"},
}
"""By screen: each tab of any version that has gone, and the tab that now has its content."""
