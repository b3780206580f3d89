from agent_framework import tool

from needlr_core import agent, handoffs_to

INVOICES = {7: "Invoice 7: 49.00 EUR, charged twice on 3 May."}


@tool
def find_invoice(number: int) -> str:
    """Look up an invoice by its number."""
    return INVOICES.get(number, f"There is no invoice {number}.")


@agent(instructions="Find out what the customer needs, and pass them to the right colleague.")
@handoffs_to("BillingAgent", reason="Invoices, charges and refunds")
@handoffs_to("TechAgent")
class TriageAgent: ...


@agent(instructions="Settle billing questions. Look the invoice up first.", tools=[find_invoice])
@handoffs_to(TriageAgent, reason="Anything that is not billing")
class BillingAgent: ...


@agent(instructions="Solve technical problems in a sentence or two.")
class TechAgent:
    """Logins, errors and outages."""
