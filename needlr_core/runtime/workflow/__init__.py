"""The adapter to Agent Framework's `Workflow`: plain runs, checkpoints and `as_agent()`."""
