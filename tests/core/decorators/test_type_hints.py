"""Types as people write them: aliases, generic bases, recursive models and deferred names."""

import sys
from typing import Generic, TypeVar

import pytest
from agent_framework import Message
from pydantic import BaseModel
from typing_extensions import TypeAliasType

from needlr_core import Returns, TopologyError, WorkflowFactory, agent, run_workflow
from needlr_core.testing import ScriptedChatClient, tool_call
from tests.support.graphs import graph, node
from tests.support.runs import stored

Item = TypeVar("Item", bound=BaseModel)
Other = TypeVar("Other")


class Town(BaseModel):
    name: str


class Page(BaseModel, Generic[Item]):
    rows: list[Item]


class Topic(BaseModel):
    parts: list["Topic"] = []


class Lister(Returns[Page[Item]], Generic[Other, Item]): ...


class Relister(Lister[int, Item]): ...


class Tagged(Returns[Town], Generic[Other]): ...


Request = TypeAliasType("Request", Town)
Listing = TypeAliasType("Listing", Page[Item], type_params=(Item,))
Several = TypeAliasType("Several", list[Other], type_params=(Other,))
Nested = TypeAliasType("Nested", "list[Nested] | int")
BERGEN = Town(name="Bergen")
PAGE = Page[Town](rows=[BERGEN])


@pytest.mark.parametrize(
    ("base", "output"),
    [
        (Lister[int, Town], PAGE),
        (Relister[Town], PAGE),
        (Tagged[int], BERGEN),
        (Returns[Request], BERGEN),
        (Returns[Listing[Town]], PAGE),
        (Returns[Topic], Topic(parts=[Topic(parts=[Topic()])])),
    ],
)
async def test_returns_is_followed_to_its_model(run, base, output):
    @agent
    class Finder(base): ...

    client = ScriptedChatClient({Finder: [output.model_dump_json()]})
    result = await run(WorkflowFactory(client).create_sequential_workflow(Finder), "Find it.")
    assert stored(result).output_of(Finder) == output
    assert client.requests[0].options["response_format"] is type(output)


@pytest.mark.parametrize(
    ("annotation", "message", "got"),
    [(Request, BERGEN, Town), (Listing[Town], PAGE, Page[Town]), (Several[Message], "Hi", list)],
)
async def test_a_root_gets_what_its_alias_names(annotation, message, got):
    @node()
    def start(request: annotation) -> bool:
        return type(request) is got

    assert (await run_workflow(graph(start), message)).output_of(start)


def chain(given, value, wanted):
    @node()
    def give() -> given:
        return value

    @node(after=give)
    def take(value: wanted) -> str:
        return repr(value)

    return graph(give, take)


async def test_an_alias_may_hold_itself():
    assert (await run_workflow(chain(Nested, [1, [[2]]], Nested), "Go.")).text == "[1, [[2]]]"


@pytest.mark.parametrize(
    ("given", "wanted"), [(Request, int), (Several[Request], list[int]), (str, Nested | None)]
)
def test_an_alias_does_not_hide_types_that_cannot_fit(given, wanted):
    with pytest.raises(TopologyError, match="NDL150"):
        chain(given, None, wanted)


ONLY_FOR_CHECKERS = """
from typing import TYPE_CHECKING
from pydantic import BaseModel
from needlr_core import agent, graph_node

if TYPE_CHECKING:
    from sqlite3 import Connection, Row
    from agent_framework import FunctionInvocationContext

@graph_node("g")
def look_up(town: Town, *, database: Connection, spare: Connection | None = None) -> Town:
    return Town(name=f"{town.name} in {database}")

def rows_of(town: Name, context: FunctionInvocationContext) -> list[Row]:
    return [town, context.kwargs["database"]]

def close(database: Connection) -> None: ...

def guard(text: str, *, database: Connection) -> str:
    return text

@agent(tools=[rows_of])
@graph_node("g", after=look_up)
class Clerk: ...

Name = str

class Town(BaseModel):
    name: str
"""


@pytest.fixture(params=["from __future__ import annotations", ""], ids=["postponed", "deferred"])
def deferring(request, project):
    """A module whose annotations name types that are defined later, or only for type checkers."""
    if not request.param and sys.version_info < (3, 14):
        pytest.skip("Python defers annotations from 3.14")
    project.write({"shop/__init__.py": "", "shop/agents.py": request.param + ONLY_FOR_CHECKERS})
    return project


MAIN = """
import asyncio
from needlr_core import WorkflowFactory, run_workflow
from needlr_core.testing import ScriptedChatClient, tool_call
from shop.agents import Clerk, Town, close, guard

client = ScriptedChatClient({Clerk: [tool_call("rows_of", town="Oslo"), "Done."]})
factory = WorkflowFactory(client, packages=["shop"], input_guards=[guard])
data = {"database": "main"}
workflow = factory.create_graph_workflow("g")
result = asyncio.run(run_workflow(workflow, Town(name="Bergen"), function_invocation_kwargs=data))
print(result.turns[0].text, result.turns[1].tool_calls[0].result)
factory.create_graph_workflow("g", configure=lambda _: {"tools": [close]})
"""


@pytest.mark.parametrize("is_generated", [False, True])
def test_an_annotation_may_name_a_type_that_only_checkers_import(deferring, is_generated):
    if is_generated:
        deferring.generate()
    done = deferring.python("-c", MAIN)
    assert done.stdout == '{"name":"Bergen in main"} ["Oslo", "main"]\n', done.stderr
    assert "The tool close needs the type of 'database' at run time" in done.stderr


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the type statement came in 3.12")
async def test_the_type_statement(declare):
    app = declare("""
from pydantic import BaseModel

class Page[T](BaseModel):
    rows: list[T]

class Lister[T](Returns[Page[T]]): ...

type Request = Page[str]
type Json = dict[str, Json] | list[Json] | int

def total(numbers: Json) -> str:
    return str(numbers)

@graph_node("g")
def count(request: Request) -> Json:
    return {"rows": [len(request.rows)]}

@agent(instructions="List.", tools=[total])
@graph_node("g", after=count)
class Numbers(Lister[int]): ...
""")
    shop = app.module
    client = ScriptedChatClient({"Numbers": [tool_call("total", numbers=[1]), '{"rows": [2]}']})
    workflow = WorkflowFactory(client, packages=["shop"]).create_graph_workflow("g")
    result = await run_workflow(workflow, shop.Page[str](rows=["a", "b"]))
    assert result.output_of(shop.count) == {"rows": [2]}
    assert result.turns[1].tool_calls[0].result == "[1]"
    assert result.output_of(shop.Numbers) == shop.Page[int](rows=[2])
