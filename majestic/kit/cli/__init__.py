"""Flags in, and views out as text or JSON."""
