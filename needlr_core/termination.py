"""Stop conditions: the protocol, its context, and the built-in conditions."""

import re
import unicodedata
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from .records import NO_USAGE, ToolCall, Turn, Usage


class _LazyTurns:
    """A field that may be given a function, and calls it when it is first read.

    Few conditions read all the turns, and to list them after each turn takes quadratic time.
    """

    def __get__(self, context: object, owner: type) -> tuple[Turn, ...]:
        if context is None:
            return ()  # The field's default.
        values = vars(context)
        if callable(values["turns"]):
            values["turns"] = values["turns"]()
        turns: tuple[Turn, ...] = values["turns"]
        return turns

    def __set__(
        self, context: object, turns: tuple[Turn, ...] | Callable[[], tuple[Turn, ...]]
    ) -> None:
        vars(context)["turns"] = turns


@dataclass(frozen=True, kw_only=True)
class TerminationContext:
    """What a stop condition sees: the turn that just ended, and the run so far."""

    agent_id: str
    """The id of the agent whose turn just ended."""
    text: str
    """What the agent said in this turn."""
    tool_calls: tuple[ToolCall, ...] = ()
    """The tool calls of this turn."""
    turn_count: int = 1
    """The number of turns in the run so far, including this one."""
    turns: _LazyTurns = _LazyTurns()
    """The turns of the run so far. This turn is the last."""
    usage: Usage = NO_USAGE
    """The tokens of the run so far, including this turn."""
    output: Any = None
    """This turn's output: a `Returns` model, a function's result, or else the text."""
    # The last of `turns`, for a condition that needs no other.
    _turn: Turn | None = field(default=None, compare=False, repr=False)


class TerminationCondition(Protocol):
    """Any object with a `should_terminate` method. It is checked after each finished turn.

    Count from `context.turns`, not in the instance. A declared condition is built again for each
    run, and again when a run continues after an approval or a failure.

    Example:
        ```python
        class RepeatsItself:
            def should_terminate(self, context: TerminationContext) -> bool:
                return any(turn.text == context.text for turn in context.turns[:-1])
        ```
    """

    def should_terminate(self, context: TerminationContext, /) -> bool | Awaitable[bool]:
        """Return True if the run must stop. The method can be sync or async.

        Args:
            context: The turn that just ended, and the run so far.
        """
        ...


class AgentCondition:
    """The base of the built-in conditions that can be limited to one agent with `agent_id`."""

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


# A keyword that is struck through, or is a question, is no verdict. So "~" and "?" are left out.
_EMPHASIS = r"\s*_`"
_END_PUNCTUATION = ".,;:!\u2026\u3002\uff01"


class KeywordTerminationCondition(AgentCondition):
    """Stops the run when the text of a turn contains a keyword.

    Args:
        keyword: The text to look for. Note that "NOT APPROVED" contains "APPROVED".
        agent_id: Check only the turns of this agent. None checks the turns of every agent.
        case_sensitive: Treat upper case and lower case as different.
        whole_line: Match only a line that is the keyword alone. Spaces, Markdown emphasis and
            end punctuation are ignored, but "Approved?" and "~~APPROVED~~" do not match.

    Raises:
        TypeError: `keyword` is not a string.
        ValueError: `keyword` is blank.

    Example:
        ```python
        @agent(instructions="If it is ready, say APPROVED on a line of its own.")
        @group_chat_member("review")
        @agent_termination_condition(KeywordTerminationCondition, "APPROVED", whole_line=True)
        class Reviewer: ...
        ```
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
        # Atomic, or a keyword such as "***" would be tried at each place in a long line of stars.
        start = f"(?>[{_EMPHASIS}]*?{re.escape(self._keyword.strip())})"
        self._line = re.compile(f"{start}[{_EMPHASIS}{_END_PUNCTUATION}]*")

    def should_terminate(self, context: TerminationContext) -> bool:
        """Return True if the text of the turn has the keyword.

        Args:
            context: The turn that just ended, and the run so far.
        """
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
    """Stops the run when a regular expression is found anywhere in the text of a turn.

    Args:
        pattern: The regular expression to search for.
        agent_id: Check only the turns of this agent. None checks the turns of every agent.
        flags: Flags of the `re` module. By default case is ignored, and `.` matches a newline.

    Raises:
        TypeError: `pattern` is not a string.
        ValueError: `pattern` is blank.
        re.error: `pattern` is not a valid regular expression.
    """

    def __init__(
        self, pattern: str, agent_id: str | None = None, *, flags: int = re.IGNORECASE | re.DOTALL
    ) -> None:
        super().__init__("pattern", pattern, agent_id)
        import regex  # Slow to import, and most programs never need it.

        # `re` checks the pattern. The two modules give some flags different numbers.
        checked = re.RegexFlag(re.compile(pattern, flags).flags)
        own_flags = sum(regex.RegexFlag[flag.name] for flag in checked if flag.name)
        try:
            # `re` needs quadratic time to find that `.*APPROVED.*` does not match.
            self._pattern = regex.compile(pattern, own_flags | regex.V0)
        except regex.error as error:
            raise re.error(str(error), pattern) from None

    def should_terminate(self, context: TerminationContext) -> bool:
        """Return True if the pattern is found in the text of the turn.

        Args:
            context: The turn that just ended, and the run so far.
        """
        return self._watches(context) and self._pattern.search(context.text) is not None


class ToolCallTerminationCondition(AgentCondition):
    """Stops the run after a turn that called a tool.

    A call that failed, or that a person denied, does not count.

    Args:
        tool_name: The name of the tool, as the model sees it.
        agent_id: Check only the turns of this agent. None checks the turns of every agent.

    Raises:
        TypeError: `tool_name` is not a string.
        ValueError: `tool_name` is blank.
    """

    def __init__(self, tool_name: str, agent_id: str | None = None) -> None:
        super().__init__("tool_name", tool_name, agent_id)

    @property
    def tool_name(self) -> str:
        """The name of the tool that stops the run."""
        return self._subject

    def should_terminate(self, context: TerminationContext) -> bool:
        """Return True if the turn called the tool, and the call did not fail.

        Args:
            context: The turn that just ended, and the run so far.
        """
        return self._watches(context) and any(
            call.name == self._subject and not call.failed for call in context.tool_calls
        )


class TokenBudgetTerminationCondition:
    """Stops the run when it has used a number of tokens.

    The turn that reaches the budget is finished first, so a run can use more than the budget.
    If the provider reports no token counts, they are estimated from the length of the text.

    Args:
        max_tokens: The budget for the whole run: input and output tokens together.

    Raises:
        ValueError: `max_tokens` is less than 1.
    """

    def __init__(self, max_tokens: int) -> None:
        if max_tokens < 1:
            raise ValueError(f"max_tokens must be at least 1, not {max_tokens!r}")
        self._max_tokens = max_tokens

    def should_terminate(self, context: TerminationContext) -> bool:
        """Return True if the run has used `max_tokens` or more.

        Args:
            context: The turn that just ended, and the run so far.
        """
        return context.usage._spent >= self._max_tokens

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._max_tokens})"
