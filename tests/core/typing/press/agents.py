from agent_framework import FunctionInvocationContext, tool
from pydantic import BaseModel

from needlr_core import (
    Returns,
    agent,
    from_request,
    graph_node,
    handoffs_to,
    sequence_member,
    shared_state,
)


class Brief(BaseModel):
    topic: str


class Report(BaseModel):
    title: str


class Notes(BaseModel):
    sources: list[str] = []


def search(query: str, notes: Notes = shared_state(), user: str = from_request()) -> str:
    return query


def style(*, language: str = "en") -> str:
    return f"Write in {language}."


def find_invoice(number: int, currency: str = from_request(default="EUR")) -> str:
    return f"{number} {currency}"


def log(line: str, context: FunctionInvocationContext) -> str:
    return line


class Archive:
    @tool
    def store(self, title: str) -> str:
        return title


@graph_node("report")
def plan(brief: Brief) -> str:
    return brief.topic


@agent(instructions=style, tools=[search])
@graph_node("report", after=plan)
class Writer(Returns[Report]): ...


@agent(tools=[find_invoice])
class Billing(Returns[Report]): ...


@agent
@handoffs_to(Billing)
class Triage: ...


@agent(tools=[log, Archive])
@sequence_member("filing", order=1)
class Filer(Returns[list[Report]]): ...
