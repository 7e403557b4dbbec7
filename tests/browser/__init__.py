"""A package, so that one browser serves all of these tests and closes before any other."""
