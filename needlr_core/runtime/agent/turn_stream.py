"""Reports what a streaming agent says and does, each thing once."""

from collections.abc import Iterable, Mapping
from copy import copy

from agent_framework import AgentResponseUpdate, Content

from ...records import ToolCall
from ..run_context import Reporter
from ..speech import SpeechFilter
from .recorder import HELD


class TurnStream:
    def __init__(self, agent_id: str, reporter: Reporter, reported: Iterable[int]) -> None:
        self._agent_id = agent_id
        self._reporter = reporter
        self._speech = SpeechFilter(agent_id)
        # The positions of the calls that were reported, also before the turn was resumed.
        self._reported = set(reported)
        self.is_replaying = False
        """The updates are those of a stored reply, until its tools' results come."""

    async def report_update(self, update: AgentResponseUpdate) -> None:
        if update.role == "tool":
            await self.end_reply()
        if self.is_replaying:
            return
        spoken = copy(update)
        spoken.contents = [each for each in map(self._spoken, update.contents) if each is not None]
        await self._reporter.updated(spoken)

    async def end_reply(self) -> None:
        """Report the text that was held back. The next reply may begin with a think block again."""
        held, self._speech = self._speech.flush(), SpeechFilter(self._agent_id)
        self.is_replaying = False
        if held:
            contents = [Content.from_text(held)]
            await self._reporter.updated(
                AgentResponseUpdate(role="assistant", contents=contents, author_name=self._agent_id)
            )

    async def report_calls(self, calls: Mapping[int, ToolCall]) -> None:
        for position, call in calls.items():
            if position not in self._reported:
                self._reported.add(position)
                await self._reporter.tool_called(call)

    def _spoken(self, content: Content) -> Content | None:
        if content.type != "text" or not content.text:
            return None if content.result == HELD else content
        speech = self._speech.feed(content.text)
        if speech == content.text:
            return content
        return Content.from_text(speech) if speech else None
