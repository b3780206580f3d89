"""An agent as one workflow uses it."""

from collections.abc import Iterator
from typing import NamedTuple

from agent_framework import ChatMiddlewareLayer, FunctionTool, SupportsAgentRun

from .. import maf_internals
from ..provider.clients import is_wrapper, takes_middleware
from ..values.injected import Injected
from ..values.value_type import ValueType, output_type_in
from .handoffs import NO_TARGETS, TargetTools
from .injected_tools import injected_tools
from .instructions import instructions_function_of
from .user_middleware import reads_replies, reads_whole_response

STREAMS_LIVE = "needlr_streams_live"
"""The additional property that carries the setting `streams_live` on an `Agent`."""


class WiredAgent(NamedTuple):
    """An agent, with the handoffs and delegates that it has in this workflow."""

    agent: SupportsAgentRun
    handoffs: TargetTools = NO_TARGETS
    delegates: TargetTools = NO_TARGETS
    shares_tool_results: bool = False

    @property
    def added_tools(self) -> list[FunctionTool]:
        """The tools that the workflow gives it, beside its own."""
        return [*self.handoffs.tools, *self.delegates.tools]

    def injected(self) -> Iterator[tuple[str, Injected]]:
        """What its functions need from a run, each with the words that name it in an error."""
        if not takes_middleware(agent := self.agent):
            return
        if instructions := instructions_function_of(agent):
            yield f"The instructions function of {agent.name}", instructions.injected
        declared = maf_internals.declared_tool_keywords(agent)
        for tool, injected in injected_tools(agent):
            defaults = {**injected.defaults, **injected.data_in(declared)}
            yield f"The tool {tool.name} of {agent.name}", injected._replace(defaults=defaults)

    @property
    def takes_chat_middleware(self) -> bool:
        if not takes_middleware(self.agent):
            return False
        return isinstance(self.agent.client, ChatMiddlewareLayer) or is_wrapper(self.agent.client)

    @property
    def can_stream(self) -> bool:
        """False if middleware must pass a reply first, which it cannot do while that streams."""
        if getattr(self.agent, "additional_properties", {}).get(STREAMS_LIVE):
            return True
        return not reads_replies(getattr(self.agent, "middleware", None) or ())

    @property
    def is_checked_at_end(self) -> bool:
        """Whether middleware must pass its text, and sees none if the turn ends early."""
        middleware = getattr(self.agent, "middleware", None) or ()
        return reads_whole_response(middleware) and not self.can_stream

    @property
    def is_structured(self) -> bool:
        return "response_format" in getattr(self.agent, "default_options", ())

    @property
    def output_type(self) -> ValueType | None:
        """The type that its replies must fit, if it has one."""
        return output_type_in(getattr(self.agent, "default_options", {}).get("response_format"))

    @property
    def instructions(self) -> str:
        return str(getattr(self.agent, "default_options", {}).get("instructions", ""))
