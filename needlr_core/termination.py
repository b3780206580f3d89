"""Conditions that stop a run: the protocol, what it is shown, and the built-ins."""

import re
import unicodedata
import warnings
from collections.abc import Awaitable
from dataclasses import dataclass
from typing import Protocol

from .records import NO_USAGE, ToolCall, Turn, Usage


@dataclass(frozen=True, kw_only=True)
class TerminationContext:
    """The turn that just ended. `turns` and `usage` cover the run so far, this turn included."""

    agent_id: str
    text: str
    tool_calls: tuple[ToolCall, ...] = ()
    turn_count: int = 1
    turns: tuple[Turn, ...] = ()
    usage: Usage = NO_USAGE


class TerminationCondition(Protocol):
    """Asked after each completed agent turn. The method may be sync or async."""

    def should_terminate(self, context: TerminationContext, /) -> bool | Awaitable[bool]: ...


class AgentCondition:
    """A built-in condition that `agent_id` can narrow to one agent."""

    def __init__(self, parameter: str, subject: str, agent_id: str | None) -> None:
        if not isinstance(subject, str):
            raise TypeError(f"{parameter} must be a string, not {subject!r}")
        if not subject.strip():
            raise ValueError(f"{type(self).__name__} needs a {parameter} that is not blank")
        self._subject = subject
        self.agent_id = agent_id

    def _watches(self, context: TerminationContext) -> bool:
        return self.agent_id is None or self.agent_id == context.agent_id

    def _describe(self, **flags: bool) -> str:
        arguments = [repr(self._subject)]
        if self.agent_id is not None:
            arguments.append(f"agent_id={self.agent_id!r}")
        arguments += [f"{flag}=True" for flag, is_set in flags.items() if is_set]
        return f"{type(self).__name__}({', '.join(arguments)})"

    def __repr__(self) -> str:
        return self._describe()


_EMPHASIS = r"\s*_~`"
_END_PUNCTUATION = ".,;:!?\u2026\u3002\uff01\uff1f"


class KeywordTerminationCondition(AgentCondition):
    """Fires when the text contains `keyword`, so "NOT APPROVED" matches `APPROVED`.

    With `whole_line`, a line must be the keyword alone, apart from spaces, Markdown emphasis
    and end punctuation.
    """

    def __init__(
        self,
        keyword: str,
        agent_id: str | None = None,
        *,
        case_sensitive: bool = False,
        whole_line: bool = False,
    ) -> None:
        super().__init__("keyword", keyword, agent_id)
        self._case_sensitive = case_sensitive
        self._whole_line = whole_line
        self._keyword = self._fold(keyword)
        self._line = re.compile(
            f"[{_EMPHASIS}]*{re.escape(self._keyword.strip())}[{_EMPHASIS}{_END_PUNCTUATION}]*"
        )

    def should_terminate(self, context: TerminationContext) -> bool:
        if not self._watches(context):
            return False
        text = self._fold(context.text)
        if self._whole_line:
            return any(map(self._line.fullmatch, text.splitlines()))
        return self._keyword in text

    def _fold(self, text: str) -> str:
        return unicodedata.normalize("NFC", text if self._case_sensitive else text.casefold())

    def __repr__(self) -> str:
        return self._describe(case_sensitive=self._case_sensitive, whole_line=self._whole_line)


class RegexTerminationCondition(AgentCondition):
    """Fires when `pattern` is found anywhere in the text."""

    def __init__(
        self, pattern: str, agent_id: str | None = None, *, flags: int = re.IGNORECASE | re.DOTALL
    ) -> None:
        super().__init__("pattern", pattern, agent_id)
        self._pattern = re.compile(pattern, flags)

    def should_terminate(self, context: TerminationContext) -> bool:
        return self._watches(context) and self._pattern.search(context.text) is not None


class ToolCallTerminationCondition(AgentCondition):
    """Fires when the turn called the tool."""

    def __init__(self, tool_name: str, agent_id: str | None = None) -> None:
        super().__init__("tool_name", tool_name, agent_id)

    def should_terminate(self, context: TerminationContext) -> bool:
        return self._watches(context) and any(
            call.name == self._subject for call in context.tool_calls
        )


class TokenBudgetTerminationCondition:
    """Fires once the run has used `max_tokens`. The turn that crosses the budget is finished."""

    def __init__(self, max_tokens: int) -> None:
        if max_tokens < 1:
            raise ValueError(f"max_tokens must be at least 1, not {max_tokens!r}")
        self._max_tokens = max_tokens

    def should_terminate(self, context: TerminationContext) -> bool:
        latest = context.turns[-1].usage if context.turns else context.usage
        if not latest.total_tokens:
            warnings.warn(
                f"The model of {context.agent_id} reported no token usage, "
                f"so {self!r} cannot count its turns.",
                stacklevel=2,
            )
        return context.usage.total_tokens >= self._max_tokens

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._max_tokens})"
