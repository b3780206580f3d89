"""Mistakes that no type checker sees, but `needlr-gen check` does."""

from pydantic import BaseModel

from needlr_core import Returns, agent, graph_node, handoffs_to, loops_to, shared_state


class Verdict(BaseModel):
    approved: bool


class Basket(BaseModel):
    owner: str


@agent
@handoffs_to("Biling")  # breaks a rule
class Door: ...


@agent
@graph_node("review")
@loops_to("review", when=lambda verdict: not verdict.aproved, max_rounds=2)  # breaks a rule
class Critic(Returns[Verdict]): ...


@graph_node("shopping")
def add(item: str, basket: Basket = shared_state()) -> str:  # breaks a rule
    return item
