"""Clients as people wrap them."""


class Forwarding:
    """A client that has only Agent Framework's protocol, as one for failover would."""

    def __init__(self, inner):
        self.inner, self.additional_properties = inner, {}

    def get_response(self, messages, **arguments):
        return self.inner.get_response(messages, **arguments)
