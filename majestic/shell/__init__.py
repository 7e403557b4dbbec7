"""The ways in: the app, the terminal and the review pack."""
