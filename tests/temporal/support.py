import pytest

from needlr_core import StopReason, WorkflowRunError

# Each is known to Temporal as `shop.flows.<name>`.
FLOWS = """
from needlr_core import KeywordTerminationCondition
from .needlr_generated import *

options = {}

def handoff(factory):
    return create_triage_handoff_workflow(factory, **options)

def chat(factory):
    return create_desk_group_chat_workflow(factory, **{"max_iterations": 3, **options})

def pipeline(factory):
    return create_desk_sequential_workflow(factory, **options)

def review(factory):
    stop = KeywordTerminationCondition("approved")
    return create_desk_sequential_workflow(factory, termination_conditions=[stop])

def billing(factory):
    return create_billing_handoff_workflow(factory, **options)
"""


def with_tools(*tools):
    return lambda cls: {"tools": list(tools)}


async def failure_of(running, match):
    with pytest.raises(WorkflowRunError, match=match) as caught:
        await running
    assert caught.value.result.stop_reason is StopReason.FAILED
    return caught.value.result
