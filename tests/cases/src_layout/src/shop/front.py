from . import bot, route
from .desks.billing import BillingAgent


@bot(name="HTTPRouterAgent")
@route(BillingAgent, "Invoices")
class Front: ...
