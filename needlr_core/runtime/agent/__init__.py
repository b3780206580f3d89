"""One turn of one agent.

Start at `turn.py`. A turn makes one or more runs of the agent (`agent_run.py`). Each run has our
`middleware.py` around its model calls and tool calls, which writes them to the `recorder.py`.
"""
