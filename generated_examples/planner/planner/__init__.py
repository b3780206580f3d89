"""A plan/execute flow, stepped from a web page."""
