"""Private: each screen as a function from a Scenario to its sentences, tables and charts."""
