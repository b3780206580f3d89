"""Builds an engine and its participants from a checked topology."""
