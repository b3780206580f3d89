"""Serves workflows to browsers, front ends and other agents. It needs the extra `web`."""

from .app import create_app
from .callers import Caller

__all__ = ["Caller", "create_app"]
