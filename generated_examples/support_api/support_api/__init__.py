"""A support desk behind a web API, with streaming and approved refunds."""
