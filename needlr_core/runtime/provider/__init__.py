"""What is sent to a model provider, and which of its replies can be trusted."""
