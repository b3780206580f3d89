from needlr_core import agent as bot
from needlr_core import handoffs_to as route

__all__ = ["bot", "route"]
