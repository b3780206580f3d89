"""What is sent to a model provider, and which of its replies can be trusted.

A new rule about what a provider accepts goes in `request.py`. A new rule about how its replies
end goes in `replies.py`. `clients.py` tells the providers apart, and `adapter.py` is the
middleware through which each model call passes.
"""
