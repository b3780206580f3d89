"""Guards: the user's functions that change or refuse a text on its way in or out."""

import inspect
import re
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Self

from agent_framework import Content, Message
from pydantic import BaseModel

from ..type_hints import signature_of
from .state.messages import with_contents
from .threads import in_own_thread
from .values.value_type import text_of_answer, value_type

Guard = Callable[..., str | Awaitable[str]]
RequestData = Mapping[str, Any]

LINE_END = re.compile(r"(\r\n|\n|\r)")


def by_line(guard: Guard) -> Guard:
    """Make a guard check one line at a time, so that a guarded reply still streams.

    Args:
        guard: It gets each line without its line end, and returns the line to use.

    Example:
        ```python
        factory = WorkflowFactory(client, packages=["shop"], output_guards=[by_line(mask_emails)])
        ```
    """
    return _LineGuard(guard)


class _TextGuard:
    """One guard, with the request data that its keyword-only parameters ask for."""

    def __init__(self, function: Guard) -> None:
        if not callable(function) or isinstance(function, type):
            raise TypeError(f"A guard must be a function of a text, not {function!r}")
        self.name = getattr(function, "__name__", type(function).__name__)
        self._function = function
        signature = signature_of(function)
        parameters = signature.parameters.values()
        self.keywords = {p.name: p for p in parameters if p.kind is p.KEYWORD_ONLY}
        try:
            signature.bind("", **self.keywords)
        except TypeError:
            raise TypeError(
                f"The guard {self.name} must take the text, and then only keyword-only parameters."
            ) from None

    async def __call__(self, text: str, request_data: RequestData) -> str:
        given = {name: request_data[name] for name in self.keywords if name in request_data}
        call = partial(self._function, text, **given)
        passed = call() if inspect.iscoroutinefunction(call) else await in_own_thread(call)
        if inspect.isawaitable(passed):
            passed = await passed
        if not isinstance(passed, str):
            raise TypeError(
                f"The guard {self.name} must return the text, not a {type(passed).__name__}. "
                "To refuse a text, raise RefusedError."
            )
        return passed


class _LineGuard(_TextGuard):
    async def __call__(self, text: str, request_data: RequestData) -> str:
        parts = LINE_END.split(text)  # Lines and line ends, in turn.
        for position in range(0, len(parts) - (not parts[-1]), 2):
            parts[position] = await super().__call__(parts[position], request_data)
        return "".join(parts)


class GuardChain:
    """Guards that get a text one after the other. An empty chain is false."""

    def __init__(self, guards: Iterable[Guard] = ()) -> None:
        self.guards = [g if isinstance(g, _TextGuard) else _TextGuard(g) for g in guards]

    def __bool__(self) -> bool:
        return bool(self.guards)

    @property
    def works_by_line(self) -> bool:
        """Whether the lines of a text can be checked one at a time, with the same result."""
        return all(isinstance(guard, _LineGuard) for guard in self.guards)

    async def apply(self, text: str, request_data: RequestData) -> str:
        """Return the text that may pass. Raises `RefusedError`, or whatever a guard raises."""
        for guard in self.guards:
            text = await guard(text, request_data)
        return text


class Guards(NamedTuple):
    """The guards of a factory or a workflow."""

    input: GuardChain = GuardChain()
    output: GuardChain = GuardChain()

    def extended(self, input_guards: Iterable[Guard], output_guards: Iterable[Guard]) -> Self:
        for name, given in (("input_guards", input_guards), ("output_guards", output_guards)):
            if not isinstance(given, Iterable):
                raise TypeError(f"{name} must be a list of functions, not {given!r}")
        return self._replace(
            input=GuardChain([*self.input.guards, *input_guards]),
            output=GuardChain([*self.output.guards, *output_guards]),
        )

    def check_request_data(self, given: RequestData) -> None:
        for guard in (*self.input.guards, *self.output.guards):
            for name, parameter in guard.keywords.items():
                if parameter.default is parameter.empty and name not in given:
                    raise ValueError(
                        f"The guard {guard.name} needs {name!r}. "
                        "Give it in function_invocation_kwargs."
                    )

    async def admit_messages(
        self,
        messages: Sequence[Message],
        request_data: RequestData,
        models: Iterable[BaseModel] = (),
    ) -> tuple[Message, ...]:
        """The messages as the input guards pass them. `models` are those that some of them hold."""
        if not self.input:
            return tuple(messages)
        admitted = tuple([await self._admit(message, request_data) for message in messages])
        for model in models:
            for given, passed in zip(messages, admitted, strict=True):
                if given is not passed and _fits(given.text, model):
                    _require_fit(passed.text, model)
        return admitted

    async def admit_answers(
        self, answers: Mapping[str, object], request_data: RequestData
    ) -> dict[str, object]:
        """People's answers as the input guards pass them. A changed value is given as JSON."""
        admitted = dict(answers)
        for question_id, value in answers.items() if self.input else ():
            text = text_of_answer(value)
            if (passed := await self.input.apply(text, request_data)) != text:
                admitted[question_id] = passed
        return admitted

    async def _admit(self, message: Message, request_data: RequestData) -> Message:
        is_earlier_turn = message.author_name and message.role in ("assistant", "tool")
        text = "\n".join(part.text or "" for part in message.contents if part.type == "text")
        if is_earlier_turn or not text:
            return message
        if (passed := await self.input.apply(text, request_data)) == text:
            return message
        others = [part for part in message.contents if part.type != "text"]
        if not (passed.strip() or others):
            raise ValueError("The input guards left the message blank.")
        admitted = with_contents(message, [Content.from_text(passed), *others])
        admitted.raw_representation = None  # It may hold the text as it came.
        return admitted


def _fits(text: str, model: BaseModel) -> bool:
    try:
        value_type(type(model)).load(text)
    except ValueError:
        return False
    return True


def _require_fit(text: str, model: BaseModel) -> None:
    try:
        value_type(type(model)).load(text)
    except ValueError as error:
        raise ValueError(
            f"After the input guards, the message is no valid {type(model).__name__}: {error}"
        ) from error
