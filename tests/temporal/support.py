import pytest

from needlr_core import StopReason, WorkflowRunError


def with_tools(*tools):
    return lambda cls: {"tools": list(tools)}


async def failure_of(running, match):
    with pytest.raises(WorkflowRunError, match=match) as caught:
        await running
    assert caught.value.result.stop_reason is StopReason.FAILED
    return caught.value.result
