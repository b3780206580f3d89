"""Declarations, rules and their assembly: plain data and pure functions, for both readers."""
