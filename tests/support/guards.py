"""One guard that refuses, and one that changes."""

from needlr_core import RefusedError


def no_cards(text):
    if "4111" in text:
        raise RefusedError("a card number")
    return text


async def mask(text):
    return text.replace("secret", "[hidden]")
