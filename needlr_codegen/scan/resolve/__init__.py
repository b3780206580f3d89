"""Follows names across the summaries of a project, and gives its declarations."""
