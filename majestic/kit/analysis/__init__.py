"""Questions that several features ask of the models."""
