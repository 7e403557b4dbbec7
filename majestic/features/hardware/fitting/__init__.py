"""Fitting the server to measured times: its part of the screen, and its command."""
