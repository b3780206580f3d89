"""A group chat that ends when the reviewer approves."""
