"""The pytest plugin that reports the declared links which no test took."""
