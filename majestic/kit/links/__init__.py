"""A scenario as a link or a file, and back."""
