"""Tool classes. The user comes from the request, so the model cannot choose one."""

from agent_framework import tool
from pydantic import PositiveInt

from needlr_core import from_request

from .ledger import Ledger


class BillingTools:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @tool
    def find_invoice(self, number: int, user: str = from_request()) -> str:
        """Look up one of the customer's invoices."""
        cents = self._ledger.invoice_cents(number, user)
        return "The customer has no such invoice." if cents is None else f"It is for {cents} cents."

    @tool(approval_mode="always_require")
    def refund(self, number: int, user: str = from_request()) -> str:
        """Refund one of the customer's invoices in full."""
        if self._ledger.refund(number, user):
            return "Refunded."
        return "Not refunded: it is not the customer's, or it was paid back before."


class ClaimTools:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger

    @tool(approval_mode="always_require")
    def pay_claim(self, invoice: int, cents: PositiveInt, user: str = from_request()) -> str:
        """Pay the customer for damage to the goods on one of their invoices."""
        if self._ledger.pay_claim(invoice, cents, user):
            return f"Paid {cents} cents."
        return "Not paid: the invoice is not the customer's, is for less, or was paid back before."
