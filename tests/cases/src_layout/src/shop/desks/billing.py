import shop


@shop.route(target="Front")
@shop.bot
class BillingAgent: ...
