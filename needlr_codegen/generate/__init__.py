"""Turns a checked project into the text of its generated modules."""
