"""Private: questions asked of a scenario, answered in numbers. No wording and no drawing."""
