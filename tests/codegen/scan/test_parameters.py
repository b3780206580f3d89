"""Both readers check the parameters that a run fills, and agree."""

import pytest

from needlr_core import TopologyError, WorkflowFactory, agent, shared_state
from needlr_core.testing import ScriptedChatClient

STATES = """
import typing
from typing import Annotated, ClassVar
from pydantic import BaseModel, Field

Counted = Annotated[int, Field(default=0)]

class Needy(BaseModel):
    seat: str | None

class Child(Needy): ...

class Described(BaseModel):
    seat: list[str] = Field(description="Where", min_length=1)

class Good(Needy):
    seat: str | None = None
    a: int = Field(1, description="One")
    b: list[int] = Field(default_factory=list, description="Many")
    c: Annotated[int, Field(default=0)]
    d: Counted
    e: ClassVar[int]
    f: "typing.ClassVar[int]"
    _g: int

class Plain: ...
"""
AGENT = "@sequence_member('w', 1)\nclass Booker: ...\n"
PLACES = {
    "tool": "def use({}) -> str: ...\n@agent(tools=[use])\n" + AGENT,
    "method": "from agent_framework import tool\nclass Tools:\n    @tool\n"
    "    def use(self, {}) -> str: ...\n@agent(tools=[Tools])\n" + AGENT,
    "instructions": "def use({}) -> str: ...\n@agent(instructions=use)\n" + AGENT,
    "node": "@graph_node('w')\ndef use({}) -> str: ...\n",
}
PARAMETERS = [
    ("trip: Good = shared_state(), user: str = from_request()", None),
    ("trip: 'Annotated[Good, 1]' = shared_state()", None),
    ("trip=shared_state()", "NDL155"),
    ("trip: Plain = shared_state()", "NDL155"),
    ("trip: Good | None = shared_state()", "NDL155"),
    ("trip: Child = shared_state()", "NDL156"),
    ("trip: Described = shared_state()", "NDL156"),
    ("middleware: str = from_request(default='')", "NDL158"),
]


def codes_of(action):
    try:
        action()
    except TopologyError as error:
        return list(error.codes)
    return []


def check(project, source, code, marked, kind="sequential"):
    project.write({"shop/states.py": STATES})
    project.declare(f"from shop.states import *\n{source}")
    factory = WorkflowFactory(ScriptedChatClient({}), packages="shop")
    create = getattr(factory, f"create_{kind}_workflow")
    assert codes_of(lambda: create("w")) == ([code] if code else [])
    project.gen("generate")
    found = [
        (problem, project.read(path).splitlines()[line - 1])
        for problem, path, line in project.errors()
    ]
    assert [(problem, marked in line) for problem, line in found] == [(code, True)] * bool(code)
    return factory


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(("parameters", "code"), PARAMETERS)
def test_a_marked_parameter(project, place, parameters, code):
    kind = "graph" if place == "node" else "sequential"
    factory = check(project, PLACES[place].format(parameters), code, parameters, kind)
    assert codes_of(factory.validate) == ([code] if code else [])


@pytest.mark.parametrize(
    ("start", "code"),
    [
        ("def use(tone='dry', *rest, language: str, **more)", None),
        ("async def use()", "NDL159"),
        ("def use(language: str)", "NDL160"),
    ],
)
def test_an_instructions_function(project, start, code):
    check(project, f"{start} -> str: ...\n@agent(instructions=use)\n{AGENT}", code, start)


@pytest.mark.parametrize(("link", "code"), [("@delegates_to(Inner)\n", "NDL157"), ("", None)])
def test_states_of_one_name_clash_only_in_one_workflow(project, link, code):
    source = (
        "from shop import states\nclass Good(BaseModel): ...\n"
        "@graph_node('g')\ndef deep(other: states.Good = shared_state()) -> str: ...\n"
        "@subworkflow(graph='g')\nclass Inner: ...\n"
        f"def use(trip: Good = shared_state()) -> str: ...\n@agent(tools=[use])\n{link}{AGENT}"
    )
    check(project, source, code, "def deep")


def test_the_factory_checks_what_configure_gives():
    @agent
    class Booker: ...

    def use(trip: dict = shared_state()) -> str: ...

    factory = WorkflowFactory(ScriptedChatClient({}), configure=lambda _: {"extra_tools": [use]})
    assert codes_of(lambda: factory.create_agent(Booker)) == ["NDL155"]
