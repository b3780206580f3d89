"""How a run ended."""

import json
from collections.abc import Awaitable, Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, cast, overload

from agent_framework import Message

from ..decorators.marks import agent_id_of
from ..decorators.outputs import Returns
from ..decorators.wiring import Member, T, require_member
from ..errors import FormatError, NeedlrError
from ..records import NO_USAGE, ApprovalRequest, Question, StoppedBy, StopReason, Turn, Usage
from ..type_variables import Answer_co
from .answer import TEXT, AnswerSource, only_answer
from .state import codec
from .state.codec import StoredMessage
from .state.cursor import Cursor, Ledger, StoredSessions, StoredStates
from .state.run_state import GraphState, RunState
from .state.unfinished import unfinished_in
from .state.waiting import pending_of, questions_of
from .stop import RESUMABLE, WAITING, Stop
from .values.injected import ModelT, load_state
from .values.value_type import has_output, is_model, output_type_of, read_output

State = RunState | GraphState


@dataclass(frozen=True, kw_only=True, eq=False)
class WorkflowResult(Generic[Answer_co]):  # noqa: PLW1641 - it holds dicts, so it has no hash
    """What a run did, and why it stopped. Pass it as `previous=` to go on from it.

    Example:
        ```python
        result = await run_workflow(workflow, "I was charged twice.")
        if result.stop_reason is StopReason.COMPLETED:
            print(result.text)
        ```
    """

    turns: tuple[Turn, ...]
    """The finished turns since the last new message. Nested turns come before their caller's."""
    history: tuple[Message, ...] = field(repr=False)
    """The whole conversation, with that of earlier runs."""
    stop_reason: StopReason
    """Why the run stopped."""
    stopped_by: StoppedBy | None = None
    """What stopped the run as `CONDITION`, `LIMIT` or `REFUSED`, or made it `INCOMPLETE`."""
    usage: Usage = NO_USAGE
    """All the tokens of the run, with those of an unfinished turn."""
    pending: tuple[ApprovalRequest, ...] = ()
    """The tool calls that wait for a decision."""
    questions: tuple[Question, ...] = ()
    """The turns of people that wait for an answer."""
    _cursor: Cursor | Ledger | None = field(default=None, repr=False)
    _sessions: StoredSessions = field(default_factory=dict, repr=False)
    _states: StoredStates = field(default_factory=dict, repr=False)
    # The positions of the turns behind `text`. With None, it is the last turn that has text.
    _answer_at: tuple[int, ...] | None = field(default=None, repr=False)
    # Who gave the answer. None unless `text` is one output, which is meant for the user.
    _answer_source: AnswerSource | None = field(default=None, repr=False)
    # Whether a stop condition, or the last turn, is how this workflow is meant to end.
    _is_normal_end: bool = field(default=False, repr=False)
    # `text` as the output guards passed it, where it comes from a turn that is not public.
    _guarded_text: str | None = field(default=None, repr=False)
    # Who had the conversation, where nested work or a refusal stopped the run.
    _speaker: str | None = field(default=None, repr=False)
    # What `WorkflowRunError` said, for `needlr-gen trace`. Only `to_json` stores it: Temporal and
    # checkpoints use `dump_result`, and must not hold an error's text.
    _failure: str | None = field(default=None, repr=False)

    @property
    def text(self) -> str:
        """The text of the last turn that has any, or the outputs of a graph's answer nodes.

        A nested turn counts only if it stopped the run.
        """
        if self._guarded_text is not None:
            return self._guarded_text
        return joined_text(self._answering_turns)

    @property
    def answer(self) -> Answer_co:
        """The output behind `text`, as its declared type. An agent with no `Returns` gives text.

        After `from_json`, it imports the module of the member that gave a typed output.

        Raises:
            LookupError: The run has not really ended, or `text` is not one whole output of a
                public turn. A run has really ended if it is `COMPLETED`, if a stop condition ended
                a chat or a handoff, or if a chat with no condition or moderator used its turns.
        """
        if not self._has_ended:
            raise LookupError(f"The run has no answer, as it stopped with '{self.stop_reason}'.")
        turn = only_answer(self._answering_turns)
        if self._answer_source is None:
            raise LookupError(
                f"The turn of {turn.agent_id} is not public, or an older release stored it. "
                "Use text or output_of()."
            )
        return cast(Answer_co, self._answer_source.read(turn))

    @property
    def _has_ended(self) -> bool:
        """Whether the run has really ended, and was not paused or cut short."""
        return self.stop_reason is StopReason.COMPLETED or self._is_normal_end

    @property
    def _has_public_text(self) -> bool:
        return all(turn.is_public for turn in self._answering_turns)

    @property
    def _answering_turns(self) -> list[Turn]:
        if self._answer_at is not None:
            return [self.turns[position] for position in self._answer_at]
        turn = answering_turn(self.turns)
        return [turn] if turn else []

    @overload
    def output_of(self, source: type[Returns[T]]) -> T: ...
    @overload
    def output_of(self, source: type) -> str: ...
    @overload
    def output_of(self, source: Callable[..., Awaitable[T]]) -> T: ...
    @overload
    def output_of(self, source: Callable[..., T]) -> T: ...
    def output_of(self, source: Member) -> Any:
        """Return the latest output of an agent or a function in this run.

        Args:
            source: The agent's class, or the function. An agent with no `Returns` gives its text.

        Raises:
            LookupError: It gave no output in this run.
        """
        if not (turns := self._turns_with_outputs(source)):
            raise LookupError(f"{agent_id_of(source)} gave no output in this run.")
        return read_output(turns[-1], output_type_of(source))

    @overload
    def outputs_of(self, source: type[Returns[T]]) -> list[T]: ...
    @overload  # Where `list[str]` is expected, mypy would otherwise go on to the overload for text.
    def outputs_of(self, source: type[Returns[object]]) -> list[object]: ...  # type: ignore[overload-cannot-match]
    @overload
    def outputs_of(self, source: type) -> list[str]: ...
    @overload
    def outputs_of(self, source: Callable[..., Awaitable[T]]) -> list[T]: ...
    @overload
    def outputs_of(self, source: Callable[..., T]) -> list[T]: ...
    def outputs_of(self, source: Member) -> Any:
        """Return all the outputs of an agent or a function in this run, in the order of `turns`.

        Args:
            source: The agent's class, or the function.
        """
        return [
            read_output(turn, output_type_of(source)) for turn in self._turns_with_outputs(source)
        ]

    def state_of(self, model: type[ModelT]) -> ModelT:
        """Return a copy of the conversation's shared state, or its defaults if no call kept one.

        Args:
            model: The class that the `shared_state()` parameters are annotated with.

        Raises:
            WorkflowChangedError: The stored state does not fit the class.
        """
        if not is_model(model):
            raise TypeError(f"state_of takes the class of a pydantic model, not {model!r}")
        return load_state(model, self._states)

    def _turns_with_outputs(self, source: Member) -> list[Turn]:
        agent_id, output_type = (
            agent_id_of(require_member(source, "output_of")),
            output_type_of(source),
        )
        return [
            turn
            for turn in self.turns
            if turn.agent_id == agent_id and has_output(turn, output_type)
        ]

    def to_json(self) -> str:
        """Return all of the result, in a versioned form that every later release reads."""
        failure = {"failure": self._failure} if self._failure else {}
        return json.dumps(dump_result(self) | failure, default=str)

    @staticmethod
    def from_json(text: str | bytes) -> "WorkflowResult":
        """Read a stored result. It names the tool calls to run, so read only data that you trust.

        Args:
            text: What `to_json` returned.

        Raises:
            FormatError: The data is damaged, or a newer release wrote it.
        """
        try:
            data = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise FormatError(f"This workflow result is not valid JSON: {error}") from error
        return load_result(data)

    def __eq__(self, other: object) -> bool:
        # Agent Framework's messages compare by identity, so compare the stored forms.
        return isinstance(other, WorkflowResult) and (
            _dump_parts(self, codec.is_compared) == _dump_parts(other, codec.is_compared)
        )


class WorkflowRunError(NeedlrError, Generic[Answer_co]):
    """A model, middleware or a stop condition failed. `__cause__` is the original error.

    Args:
        message: What failed, and why.
        result: The run so far. It is kept as `error.result`.

    Example:
        ```python
        try:
            result = await run_workflow(create_workflow(factory), "Hello")
        except WorkflowRunError as error:
            result = await run_workflow(create_workflow(factory), previous=error.result)
        ```
    """

    result: WorkflowResult[Answer_co]
    """The run so far. As `previous=`, it goes on from the failure."""

    def __init__(self, message: str, result: WorkflowResult[Answer_co]) -> None:
        super().__init__(message, result)
        self.result = result

    def __str__(self) -> str:
        return str(self.args[0])


def joined_text(turns: Iterable[Turn]) -> str:
    return "\n\n".join(turn.text for turn in turns if turn.text.strip())


def answering_turn(
    turns: Sequence[Turn], answer_from: Collection[str] = (), parent: str | None = None
) -> Turn | None:
    """The last turn with text in the run or the subworkflow `parent`, of `answer_from` if given."""
    for turn in reversed(turns):
        may_answer = turn.parent == parent and (not answer_from or turn.agent_id in answer_from)
        if may_answer and turn.text.strip():
            return turn
    return None


def result_of(state: State, stop: Stop) -> WorkflowResult:
    cursor, turns, reason = state.cursor, state.all_turns, stop.reason
    if reason not in RESUMABLE:  # The result keeps no cursor, which has the calls of open turns.
        turns += tuple(unfinished_in(cursor))
    waits = reason in WAITING
    pending, questions = (pending_of(cursor), questions_of(cursor)) if waits else ((), ())
    answer_at, speaker = state.answer_at, None
    if stop.after and stop.after.parent and stop.after.text.strip():
        answer_at = tuple(at for at, turn in enumerate(turns) if turn is stop.after) or answer_at
    if reason is StopReason.CONDITION and isinstance(cursor, Cursor):
        speaker = cursor.agent_id if cursor.open_turn.delegations else None
    return WorkflowResult(
        turns=turns,
        history=state.history,
        stop_reason=_reason_to_wait(pending) if waits else reason,
        stopped_by=stop.stopped_by,
        usage=state.usage,
        pending=pending,
        questions=questions,
        _answer_at=answer_at,
        _speaker=speaker,
        _failure=stop.failure.message if stop.failure else None,
        _cursor=cursor if reason in RESUMABLE else None,
        _sessions=cursor.sessions,
        _states=cursor.states,
    )


def _reason_to_wait(pending: Sequence[ApprovalRequest]) -> StopReason:
    return StopReason.AWAITING_APPROVAL if pending else StopReason.AWAITING_INPUT


def summarize(result: WorkflowResult, keep: codec.FieldFilter) -> dict[str, Any]:
    """What this run did, without the earlier conversation or what resuming needs."""
    names = ["text", "stop_reason", "stopped_by", "turns", "usage", "pending"]
    if result.questions or keep is codec.is_public:
        names.append("questions")
    return {name: codec.dump(getattr(result, name), keep) for name in names}


def dump_result(result: WorkflowResult) -> dict[str, Any]:
    return {"format": codec.FORMAT, **_dump_parts(result, codec.is_stored)}


def _dump_parts(result: WorkflowResult, keep: codec.FieldFilter) -> dict[str, Any]:
    return {
        **summarize(result, keep),
        "history": codec.dump(result.history),
        "cursor": result._cursor and result._cursor.to_dict(keep),
        **optional_parts(result, keep),
    }


def optional_parts(result: WorkflowResult, keep: codec.FieldFilter) -> dict[str, Any]:
    """The keys that a stored result has only if it needs them."""
    positions, source = result._answer_at, result._answer_source
    optional = {
        "answer_at": positions[0] if positions and len(positions) == 1 else codec.dump(positions),
        # Not compared, so that a result equals the same one from an older release.
        "answer_source": source.path if source and keep is not codec.is_compared else None,
        "is_normal_end": (result._is_normal_end and keep is not codec.is_compared) or None,
        "speaker": result._speaker,
        # A cursor stores them itself. Their ids are random, so they are not compared.
        "sessions": None
        if result._cursor or keep is codec.is_compared
        else result._sessions or None,
        "states": None if result._cursor else result._states or None,
        "guarded_text": result._guarded_text,
    }
    return {key: value for key, value in optional.items() if value is not None}


def load_result(data: object) -> WorkflowResult:
    with codec.reading(data, "workflow result"):
        stored = codec.load(_StoredResult, data)
        cursor = None if stored.cursor is None else _load_cursor(stored.cursor)
        _check_waiting(stored, cursor)
        return WorkflowResult(
            turns=stored.turns,
            history=stored.history,
            stop_reason=StopReason(stored.stop_reason),
            stopped_by=stored.stopped_by,
            usage=stored.usage,
            pending=stored.pending,
            questions=stored.questions,
            _cursor=cursor,
            _sessions=cursor.sessions if cursor else stored.sessions,
            _states=cursor.states if cursor else stored.states,
            _answer_at=_answer_positions(stored),
            _answer_source=_stored_source(stored),
            _is_normal_end=stored.is_normal_end,
            _speaker=stored.speaker,
            _guarded_text=stored.guarded_text,
            _failure=stored.failure,
        )


def _answer_positions(stored: "_StoredResult") -> tuple[int, ...] | None:
    if stored.answer_at is None and stored.answer_from:
        # Format 2 names a graph's answer nodes. The answer is the last of their turns with text.
        answer = answering_turn(stored.turns, stored.answer_from)
        return tuple(position for position, turn in enumerate(stored.turns) if turn is answer)
    positions = (stored.answer_at,) if isinstance(stored.answer_at, int) else stored.answer_at
    if not all(0 <= position < len(stored.turns) for position in positions or ()):
        raise ValueError("'answer_at' is not the position of a turn")
    return positions


def _stored_source(stored: "_StoredResult") -> AnswerSource | None:
    if stored.answer_source is not None:
        return AnswerSource(stored.answer_source)
    if stored.format > 2 or stored.stop_reason != StopReason.COMPLETED or not stored.turns:
        return None
    # Formats 1 and 2 name no class and no public turn. So only the last turn's text can be known
    # as the answer, and not in a graph with no marked answer, whose end may have been skipped.
    last = stored.turns[-1]
    if stored.answer_from:
        is_answer = [turn for turn in stored.turns if turn.agent_id in stored.answer_from] == [last]
    else:  # A graph adds only one message to the user's.
        is_answer = stored.format == 1 or all(said.role != "user" for said in stored.history[-2:])
    return TEXT if is_answer and last.text.strip() and last._output is None else None


def _load_cursor(data: dict[str, Any]) -> Cursor | Ledger:
    return codec.load(Ledger, data).check() if "graph" in data else Cursor.from_dict(data)


def _check_waiting(stored: "_StoredResult", cursor: Cursor | Ledger | None) -> None:
    """Check that `pending` and `questions`, which people see, agree with the cursor, which runs."""
    is_held_up = stored.stop_reason in (StopReason.FAILED, StopReason.LIMIT)
    if is_held_up and not stored.pending and not stored.questions:
        return  # What waits comes back after the retry.
    pending, questions = pending_of(cursor), questions_of(cursor)
    if not codec.are_equal(stored.pending, pending):
        raise ValueError(
            "'pending' does not list the calls that the run waits for. "
            "To change a call's arguments, use Approve(arguments=...)"
        )
    if stored.questions != questions:
        raise ValueError("'questions' does not list the questions that the run waits for")
    fits = (
        stored.stop_reason == _reason_to_wait(pending)
        if pending or questions
        else stored.stop_reason not in WAITING
    )
    if not fits and not is_held_up:
        raise ValueError(f"'pending' does not fit the stop reason {stored.stop_reason!r}")


@dataclass(frozen=True)
class _StoredResult:
    format: int
    turns: tuple[Turn, ...]
    history: tuple[StoredMessage, ...]
    stop_reason: str
    stopped_by: StoppedBy | None
    usage: Usage
    pending: tuple[ApprovalRequest, ...]
    cursor: dict[str, Any] | None
    questions: tuple[Question, ...] = ()
    answer_from: tuple[str, ...] = ()
    answer_at: int | tuple[int, ...] | None = None
    answer_source: str | None = None
    is_normal_end: bool = False
    speaker: str | None = None
    sessions: StoredSessions = field(default_factory=dict)
    states: StoredStates = field(default_factory=dict)
    guarded_text: str | None = None
    failure: str | None = None
