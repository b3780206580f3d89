"""A project with planted mistakes. See `test_planted_mistakes.py`."""
