"""Runs an agent's compaction strategy, so that what is left is still a whole request."""

from collections.abc import Sequence

from agent_framework import CompactionStrategy, Message, TokenizerProtocol, apply_compaction

from ..state.messages import detached
from ..state.transcript import continue_message


class Compactor:
    """Compacts the requests of one agent run. The given messages do not change."""

    def __init__(self) -> None:
        # The last request, and its copy that holds the strategy's summaries and exclusions.
        self._request: list[Message] = []
        self._copies: list[Message] = []

    async def compact(
        self,
        messages: Sequence[Message],
        strategy: CompactionStrategy,
        tokenizer: TokenizerProtocol | None,
    ) -> list[Message]:
        if _answers_stored_calls(messages):
            return list(messages)
        kept = await apply_compaction(
            self._copies_of(messages), strategy=strategy, tokenizer=tokenizer
        )
        # A summary is an assistant message, and most providers refuse a request that ends on one.
        if _asks_for_reply(messages) and not _asks_for_reply(kept):
            return [*kept, continue_message()]
        return kept

    def _copies_of(self, messages: Sequence[Message]) -> list[Message]:
        """Copies, as a strategy changes its messages. Within a tool loop, its work is kept."""
        known = len(self._request)
        if list(messages[:known]) != self._request:
            known, self._copies = 0, []
        self._request = list(messages)
        self._copies += map(detached, messages[known:])
        return self._copies


def _answers_stored_calls(messages: Sequence[Message]) -> bool:
    """A provider that stores the conversation is sent only new results, and needs them all."""
    contents = [content for message in messages for content in message.contents]
    calls = {each.call_id for each in contents if each.type == "function_call"}
    return any(each.type == "function_result" and each.call_id not in calls for each in contents)


def _asks_for_reply(messages: Sequence[Message]) -> bool:
    return bool(messages) and messages[-1].role in ("user", "tool")
