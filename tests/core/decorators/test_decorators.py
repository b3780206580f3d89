from dataclasses import dataclass
from enum import Enum

import pytest

import needlr_core
from needlr_core import (
    KeywordTerminationCondition,
    TopologyError,
    WorkflowFactory,
    agent,
    agent_termination_condition,
    group_chat_member,
    handoffs_to,
    sequence_member,
)
from needlr_core.testing import ScriptedChatClient


def factory(*agents):
    return WorkflowFactory(ScriptedChatClient({}), agents=agents)


def test_a_class_is_returned_as_it_is_and_never_instantiated():
    class Writer:
        def __init__(self):
            raise AssertionError

    assert agent(sequence_member("news", 1)(Writer)) is Writer
    assert list(factory(Writer).create_sequential_workflow("news").executors) == ["Writer"]


def test_decorators_are_not_inherited():
    @agent
    @sequence_member("news", 1)
    class Parent: ...

    class Child(Parent): ...

    @agent
    class Grandchild(Child): ...

    both = factory(Parent, Grandchild)
    assert list(both.create_sequential_workflow("news").executors) == ["Parent"]
    with pytest.raises(TopologyError, match="Child is not an agent"):
        both.create_agent(Child)


def test_the_description_is_declared_or_the_docstrings_first_paragraph():
    @agent(description="Declared.", name="Named")
    class Declared:
        """Ignored."""

    @agent
    @dataclass(slots=True)
    class Undocumented: ...

    named = factory().create_agent(Declared)
    assert (named.name, named.description) == ("Named", "Declared.")
    assert factory().create_agent(Undocumented).description is None


def test_an_enum_member_stands_for_its_value():
    class Desk(str, Enum):  # noqa: UP042
        NEWS = "news"

    @agent
    @sequence_member(Desk.NEWS, 1)
    class Writer: ...

    for name in ("news", Desk.NEWS):
        assert factory(Writer).create_sequential_workflow(name).name == "news pipeline"


@pytest.mark.parametrize(
    ("misuse", "problem"),
    [
        (lambda: agent("Be kind."), "decorates a class"),
        (lambda: agent(lambda: None), "decorates a class"),
        (lambda: agent(agent(type("Twice", (), {}))), "@agent twice"),
        (lambda: agent(name=7), "must be a string"),
        (lambda: handoffs_to(7), "must be a string"),
        (lambda: group_chat_member(type("Bare", (), {})), "must be a string"),
        (lambda: sequence_member("news", "1"), "must be an integer"),
        (lambda: agent_termination_condition(KeywordTerminationCondition("X")), "not the instance"),
    ],
)
def test_misuse_fails_at_once(misuse, problem):
    with pytest.raises(TypeError, match=problem):
        misuse()


def test_every_exported_name_exists():
    assert all(getattr(needlr_core, name) for name in needlr_core.__all__)
    assert set(needlr_core.__all__) <= set(dir(needlr_core))
    assert not hasattr(needlr_core, "Baton")


def test_declaring_and_importing_helpers_loads_no_heavy_library(project):
    project.write(
        {
            "shop/agents.py": """
                from needlr_core import KeywordTerminationCondition, agent, sequence_member
                @agent
                @sequence_member("news", 1)
                class Writer: ...
            """
        }
    ).generate()
    program = """
import sys, shop.needlr_generated
assert "shop.agents" not in sys.modules
import shop.agents
print({"agent_framework", "libcst", "jinja2", "click"} & sys.modules.keys())
"""
    assert project.python("-c", program).stdout == "set()\n"
