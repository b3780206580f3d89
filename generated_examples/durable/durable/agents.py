from agent_framework import tool

from needlr_core import agent, from_request, handoffs_to, idempotency_key


@tool(approval_mode="always_require")
def refund(number: int, customer: str = from_request()) -> str:
    """Refund an invoice in full."""
    # Give this key to your payment provider, so that it pays only once if the call is retried.
    return f"Refunded invoice {number} to {customer}, with the key {idempotency_key()}."


@agent(instructions="Find out what the customer needs.")
@handoffs_to("BillingAgent", reason="Invoices, charges and refunds")
class TriageAgent: ...


@agent(instructions="Settle billing questions.", tools=[refund])
class BillingAgent: ...
