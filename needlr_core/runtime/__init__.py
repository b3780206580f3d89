"""Builds and runs the workflows: the layer that uses Agent Framework."""
