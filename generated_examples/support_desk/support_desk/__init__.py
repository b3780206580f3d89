"""Handoffs, with a tool and a hand-back."""
