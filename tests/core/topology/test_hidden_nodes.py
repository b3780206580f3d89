"""A node that another decorator hides is an error. The graph never runs without it."""

import importlib
import warnings

import pytest

from needlr_core import StaleGeneratedCodeWarning, TopologyError, WorkflowFactory
from needlr_core.testing import ScriptedChatClient

KIT = """
    from functools import partial, wraps
    def bare(function): return lambda *arguments: function(*arguments)
    def careful(function): return wraps(function)(bare(function))
    def task(function): return wraps(function)(partial(function))
"""
NODE = '@graph_node("g", after=first)'
SOURCE = """
from .kit import *
@graph_node("other")
@graph_node("g")
def first(text: str) -> str: ...
{}
{}
def last(text: str) -> str: ...
"""


def factory_for(project, above, below, *, generated=False):
    project.write({"shop/kit.py": KIT}).declare(SOURCE.format(above, below))
    if generated:
        project.generate()
    return WorkflowFactory(ScriptedChatClient({}), packages="shop")


@pytest.mark.parametrize("generated", [False, True])
@pytest.mark.parametrize("decorators", [("@bare", NODE), (NODE, "@bare"), ("@task", NODE)])
def test_a_hidden_node_stops_its_own_graph_only(project, decorators, generated):
    factory = factory_for(project, *decorators, generated=generated)
    with warnings.catch_warnings(action="ignore", category=StaleGeneratedCodeWarning):
        for build in (lambda: factory.create_graph_workflow("g"), factory.validate):
            with pytest.raises(TopologyError, match=r"NDL151 shop\.agents, line [67]"):
                build()
        assert "first" in factory.create_graph_workflow("other").executors


@pytest.mark.parametrize("decorators", [("@careful", NODE), (NODE, "@careful")])
def test_a_wrapped_node_is_found_and_a_reload_can_remove_it(project, decorators):
    factory = factory_for(project, *decorators)
    assert "last" in factory.create_graph_workflow("g").executors
    project.declare(SOURCE.format("", ""))
    importlib.reload(importlib.import_module("shop.agents"))
    assert "last" not in factory.create_graph_workflow("g").executors


def test_a_node_in_a_class_must_be_given_or_be_a_source(project):
    project.declare("class Steps:\n  @graph_node('g')\n  def inner(text: str) -> str: ...")
    client, inner = ScriptedChatClient({}), importlib.import_module("shop.agents").Steps.inner
    with pytest.raises(TopologyError, match="NDL151"):
        WorkflowFactory(client, packages="shop").validate()
    WorkflowFactory(client, packages="shop", agents=[inner]).validate()
    last = "@graph_node('g', after=Steps.inner)\ndef last(text: str) -> str: ..."
    project.declare(f"from .agents import Steps\n{last}", "shop/last.py")
    assert "inner" in WorkflowFactory(client, packages="shop").create_graph_workflow("g").executors
