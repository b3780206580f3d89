from needlr_core import agent, delegates_to, handoffs_to, human

from .assessment import Assessment


@human(name="Customer")
class Claimant: ...


@agent(instructions="Settle the claim.", shares_tool_results=True)
@delegates_to(Assessment, "To value the damage")
@delegates_to("Claimant", "For a missing fact")
class HandlerAgent: ...


@agent(instructions="Greet the customer.")
@handoffs_to(HandlerAgent, "A new claim")
@handoffs_to(Claimant, "A complaint", with_note=True)
class Reception: ...
