"""A graph with parallel researchers and a review loop."""
