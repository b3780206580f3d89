"""The graph that assesses a claim. Its two assessors work at the same time."""

from pydantic import BaseModel, NonNegativeInt

from needlr_core import Returns, agent, graph_node, output_of, subworkflow


class Claim(BaseModel):
    invoice: int
    damage: str
    cents: NonNegativeInt


class Estimate(BaseModel):
    cents: NonNegativeInt
    reason: str


@agent(instructions="Extract the claim.")
@graph_node("assessment")
class Intake(Returns[Claim]): ...


@agent(instructions="Estimate what the repair costs.")
@graph_node("assessment", after=Intake)
class DamageAssessor(Returns[Estimate]): ...


@agent(instructions="Estimate what we owe. We cover damage in delivery, but not wear.")
@graph_node("assessment", after=Intake)
class PolicyAssessor(Returns[Estimate]): ...


@graph_node("assessment", after=[DamageAssessor, PolicyAssessor], answer=True)
def offer(estimates: list[Estimate], claim: Claim = output_of(Intake)) -> Estimate:
    asked = Estimate(cents=claim.cents, reason="It is what the customer asked for.")
    return min(asked, *estimates, key=lambda each: each.cents)


@subworkflow(graph="assessment")
class Assessment(Returns[Estimate]): ...
