from needlr_core import agent, delegates_to, handoffs_to, human

from .claims import Assessment
from .tools import BillingTools, ClaimTools


@agent(instructions="Find out what the customer needs.")
@handoffs_to("BillingAgent", reason="Invoices, charges and refunds")
@handoffs_to("ClaimsAgent", reason="Damaged goods")
class TriageAgent: ...


@agent(instructions="Settle billing questions. Look an invoice up first.", tools=[BillingTools])
@handoffs_to(TriageAgent, reason="Anything that is not billing")
class BillingAgent: ...


@human(is_user=True)
class Customer: ...


@agent(instructions="Have the claim assessed, and then pay the offer.", tools=[ClaimTools])
@delegates_to(Customer, reason="Ask if you lack the invoice number, the damage or the amount")
@delegates_to(Assessment, reason="Gives the amount that we offer")
@handoffs_to(TriageAgent, reason="Anything that is not a claim")
class ClaimsAgent: ...
