from agent_framework import FunctionInvocationContext, tool

from needlr_core import agent, handoffs_to

from .store import Store


class BillingTools:
    """Built by svcs. The user comes from the request, so the model cannot choose one."""

    def __init__(self, store: Store) -> None:
        self._store = store

    @tool
    def find_invoice(self, number: int, context: FunctionInvocationContext) -> str:
        """Look up one of the customer's invoices."""
        cents = self._store.invoice_cents(number, context.kwargs["user"])
        return "The customer has no such invoice." if cents is None else f"It is for {cents} cents."

    @tool(approval_mode="always_require")
    def refund(self, number: int, context: FunctionInvocationContext) -> str:
        """Refund one of the customer's invoices in full."""
        if self._store.refund(number, context.kwargs["user"]):
            return "Refunded."
        return "Not refunded: it is not the customer's, or it was refunded before."


@agent(instructions="Find out what the customer needs.")
@handoffs_to("BillingAgent", reason="Invoices, charges and refunds")
class TriageAgent: ...


@agent(instructions="Settle billing questions. Look an invoice up first.", tools=[BillingTools])
@handoffs_to(TriageAgent, reason="Anything that is not billing")
class BillingAgent: ...
