"""The shape of a graph, and the checks of that shape."""
