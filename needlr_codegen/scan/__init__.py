"""Reads declarations from source, without importing or running it."""
