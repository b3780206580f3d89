"""Reports what a streaming agent says and does, each thing once."""

from collections.abc import Iterable, Mapping
from copy import copy

from agent_framework import AgentResponseUpdate, Content, Message

from ...records import ToolCall
from ..provider.speech import SpeechFilter
from ..turns.context import Reporter
from ..turns.output_guard import OutputGuard
from .recorder import HELD


class TurnStream:
    """Reports one streamed turn. A typed turn shows no text, as a reply may be sent back."""

    def __init__(
        self,
        agent_id: str,
        reporter: Reporter,
        reported: Iterable[int],
        guard: OutputGuard | None,
        *,
        is_typed: bool,
    ) -> None:
        self._agent_id = agent_id
        self._reporter = reporter
        self._is_typed = is_typed
        self._speech = SpeechFilter(agent_id)
        self._gate = _Gate(guard) if guard else None
        # The positions of the calls that were reported, also before the turn was resumed.
        self._reported = set(reported)
        self.is_replaying = False
        """The updates are those of a stored reply, until its tools' results come."""

    async def report_update(self, update: AgentResponseUpdate) -> None:
        if update.role == "tool":
            await self.end_reply()
        if self.is_replaying:
            return
        shown = copy(update)
        parts = [await self._shown(content) for content in update.contents]
        shown.contents = [part for part in parts if part is not None]
        if self._gate:
            shown.raw_representation = None  # It holds the text as it came.
        await self._reporter.updated(shown)

    async def end_reply(self) -> None:
        """Report the text that was held back. The next reply may begin with a think block again."""
        held, self._speech = self._speech.flush(), SpeechFilter(self._agent_id)
        self.is_replaying = False
        if self._gate:
            held = await self._gate.end(held)
        if held:
            await self.report_message(Message("assistant", [held]))

    async def report_message(self, message: Message) -> None:
        """Report a whole message that has passed the middleware and the guards."""
        contents = [c for c in message.contents if not (self._is_typed and c.type == "text")]
        await self._reporter.updated(
            AgentResponseUpdate(role=message.role, contents=contents, author_name=self._agent_id)
        )

    async def report_calls(self, calls: Mapping[int, ToolCall]) -> None:
        for position, call in calls.items():
            if position not in self._reported:
                self._reported.add(position)
                await self._reporter.tool_called(call)

    async def _shown(self, content: Content) -> Content | None:
        if content.type != "text" or not content.text:
            return None if content.result == HELD else content
        if self._is_typed:
            return None
        speech = self._speech.feed(content.text)
        if self._gate:
            speech = await self._gate.feed(speech)
        elif speech == content.text:
            return content
        return Content.from_text(speech) if speech else None


class _Gate:
    """Holds a reply's text until the guards have passed it: line by line, or else all at once."""

    def __init__(self, guard: OutputGuard) -> None:
        self._guard = guard
        self._held: list[str] = []
        self._given: list[str] = []
        self._passed: list[str] = []

    async def feed(self, text: str) -> str:
        """Take the next piece of the reply, and return the text that may be shown now."""
        lines, line_end, rest = text.rpartition("\n")
        if not (line_end and self._guard.works_by_line):
            self._held.append(text)
            return ""
        return await self._release(lines + line_end, keeping=rest)

    async def end(self, text: str) -> str:
        """Take the last piece of the reply, and return all that is left to show."""
        passed = await self._release(text, keeping="")
        self._guard.remember("".join(self._given), "".join(self._passed))
        self._given, self._passed = [], []
        return passed

    async def _release(self, text: str, keeping: str) -> str:
        self._given.append("".join([*self._held, text]))
        self._held = [keeping]
        self._passed.append(await self._guard.apply(self._given[-1]))
        return self._passed[-1]
