"""Typed outputs, and their JSON."""
