"""Keeps conversations in SQLite or PostgreSQL, so that a run survives its process."""

from .conversation import Conversation
from .database import StoreError
from .listing import ConversationInfo, Status
from .store import Store

__all__ = ["Conversation", "ConversationInfo", "Status", "Store", "StoreError"]
