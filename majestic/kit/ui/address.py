"""The address bar, whose part after the # Streamlit neither reads nor writes.

The query's mark stands for that part. The session remembers what its marks stand for, and asks
the browser about any other; `assets/page.js` answers, and puts the # back after Streamlit's writes.
"""

from urllib.parse import urlencode

import streamlit as st
from cachetools import LRUCache

from majestic.kit.links.fragment import PACKED, Query, joined, split
from majestic.kit.ui import components

_KEY = "address"
_MOST_MARKS = 32


def _fragments() -> LRUCache[str, str]:
    found: LRUCache[str, str] = st.session_state.setdefault("fragments", LRUCache(_MOST_MARKS))
    return found


def _visible() -> Query:
    return {key: st.query_params.get_all(key) for key in st.query_params}


def is_known() -> bool:
    """Whether the server has the part after the #. If not, it asks the browser, which reruns."""
    mark, known = st.query_params.get(PACKED), _fragments()
    if reply := components.mount("address", key=_KEY).get("reply"):
        known.setdefault(str(reply["mark"]), str(reply["fragment"]))
    if mark is None or mark in known:
        return True
    components.mount("question", key="question", data=mark)
    return False


def read() -> Query:
    """Every key, from either side of the #."""
    return joined(_visible(), _fragments().get(st.query_params.get(PACKED, ""), ""))


def write(query: Query, *, push: bool) -> dict[str, str]:
    """Returns the query that the browser will then have, and what to complete it to."""
    visible, fragment = split(query)
    if fragment:
        _fragments()[visible[PACKED][0]] = fragment
    if push:
        st.query_params.from_dict(visible)
    return {
        "seen": urlencode(_visible(), doseq=True),
        "query": urlencode(visible, doseq=True),
        "fragment": fragment,
    }
