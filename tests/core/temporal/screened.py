"""A team with input and output guards. Tests write it to `shop/graphs.py`, after `graphs`."""

from tests.support.providers import call, say

SOURCE = """
from needlr_core import RefusedError

@human(is_user=True)
class Shopper: ...

@agent(instructions="Cashier.")
@delegates_to(Shopper)
class Cashier: ...

def no_cards(text):
    if "card" in text:
        raise RefusedError("a card number")
    return text.upper()

def screened(factory):
    guards = {"input_guards": [no_cards], "output_guards": [no_cards]}
    return factory.create_delegation_workflow(Cashier, **guards)
"""
REPLIES = [call("ask_shopper", task="How do you pay?"), say("Thank you.")]
