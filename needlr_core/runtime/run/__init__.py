"""Owns a run: the run functions, and the `Run` that takes an engine from a message to a result."""
