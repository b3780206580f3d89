"""Turns the bytes of one file into a summary, with libcst."""
