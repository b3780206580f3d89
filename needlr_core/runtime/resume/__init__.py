"""Checks a stored run against its workflow, and gives it people's decisions and answers."""
