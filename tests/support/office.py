"""One cast for the tests of delegates, people, moderators and subworkflows.

The stored runs of format 2 in tests/fixtures were made with it, so keep its names and edges.
"""

OFFICE = """
from agent_framework import FunctionInvocationContext, tool
from pydantic import BaseModel

calls = []

class Quote(BaseModel):
    amount: int

@tool
async def look(number: int, context: FunctionInvocationContext) -> str:
    calls.append(("look", number, *context.kwargs.get("seen", ())))
    return f"found {number}"

@tool(approval_mode="always_require")
async def refund(number: int) -> str:
    calls.append(("refund", number))
    return f"refunded {number}"

@human(description="The customer.", is_user=True)
@sequence_member("interview", 2)
@group_chat_member("interview", 2)
class Customer: ...

@human
class Appraiser(Returns[Quote]): ...

@agent(instructions="File.", tools=[look, refund])
class Clerk: ...

@agent(instructions="Close.")
@group_chat_member("office", 2)
@sequence_member("office", 2)
class Closer: ...

@agent(instructions="Advise.", tools=[look, refund])
@delegates_to(Clerk)
@handoffs_to(Closer)
class Expert: ...

@agent(instructions="Price.")
@sequence_member("pricing", 1)
class Pricer(Returns[Quote]): ...

@agent(instructions="Check.", tools=[refund])
@sequence_member("pricing", 2)
class Checker: ...

@subworkflow(pipeline="pricing")
class Pricing: ...

@subworkflow(pipeline="pricing", output_from=Pricer)
class Quoting(Returns[Quote]): ...

@graph_node("office")
def greet() -> None: ...

@agent(instructions="Lead.", tools=[look, refund])
@delegates_to(Expert, reason="Hard questions")
@delegates_to(Clerk)
@delegates_to(Customer)
@delegates_to(Appraiser)
@delegates_to(Pricing)
@delegates_to(Quoting)
@handoffs_to(Closer)
@handoffs_to(Customer)
@group_chat_member("office", 1)
@sequence_member("office", 1)
@graph_node("office", after=greet)
class Boss: ...

@agent(instructions="Ask.")
@sequence_member("interview", 1)
@sequence_member("interview", 3)
@group_chat_member("interview", 1)
class Host: ...
"""
