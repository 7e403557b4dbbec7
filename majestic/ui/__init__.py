"""Views and controls in Streamlit.

A page imports from here first, and this imports all else. Users who reach a cold server together
then wait on one of Python's import locks; with several, they would see half-made modules.
"""

from majestic.ui import chip, fit, groups, rates, shell

__all__ = ["chip", "fit", "groups", "rates", "shell"]
