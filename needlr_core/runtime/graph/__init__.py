"""The scheduler of graphs, and what it needs to know about their nodes."""
