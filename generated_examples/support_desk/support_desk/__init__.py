"""Handoffs, with a tool and a handoff back to the first agent."""
