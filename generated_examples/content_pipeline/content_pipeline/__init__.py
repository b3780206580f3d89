"""A pipeline that stops early."""
