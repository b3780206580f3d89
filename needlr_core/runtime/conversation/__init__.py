"""The engine of handoffs, chats and pipelines, in which one participant speaks at a time."""
