"""Checks a person's decisions and answers against the workflow, and records them in the run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agent_framework import Content, FunctionTool, Message
from pydantic_core import to_jsonable_python

from ...controls import Approve, Decision, Deny
from ...errors import WorkflowChangedError
from ...records import Question
from .. import maf_internals
from ..agent.approvals import flaws_of
from ..agent.tool_names import tools_of
from ..agent.turn import AgentParticipant
from ..state import codec
from ..state.cursor import OpenTurn
from ..state.messages import arguments_of, has_malformed_arguments
from ..turns.context import Participant
from ..turns.person import Person


class Answers:
    """`apply` raises a `ValueError` for a bad one. It changes no stored result, so none is lost.

    In a plain run, a decision is Agent Framework's approval response.
    """

    def __init__(
        self,
        participants: Iterable[tuple[str, Participant]],
        decisions: Mapping[str, Decision | Content],
        answers: Mapping[str, object],
    ) -> None:
        self._participants = list(participants)
        self._decisions = decisions
        self._answers = answers

    def apply(self, agent_id: str, turn: OpenTurn) -> OpenTurn:
        if turn.question and turn.question.id in self._answers:
            return replace(turn, answer=self._answer(agent_id, turn.question.id))
        for request in turn.undecided:
            if (decision := self._decisions.get(request.id or "")) is not None:
                turn = self._decided(agent_id, turn, request, decision)
        return turn

    def _answer(self, agent_id: str, question_id: str) -> str:
        person = next(
            (member for member in self._named(agent_id) if isinstance(member, Person)), None
        )
        assert person is not None, "the open turns were checked"
        try:
            return person.checked_answer(self._answers[question_id])
        except ValueError as error:
            raise ValueError(f"The answer of {agent_id} is not valid: {error}") from error

    def _decided(
        self, agent_id: str, turn: OpenTurn, request: Content, decision: Decision | Content
    ) -> OpenTurn:
        call = request.function_call
        assert call is not None, "an approval request holds its call"
        kept = arguments_of(call)
        if isinstance(decision, Content):
            kept, decision = _read_response(decision, call)
        is_approved = decision is True or isinstance(decision, Approve)
        turn = replace(turn, decisions={**turn.decisions, request.id or "": is_approved})
        if isinstance(decision, Deny) and decision.reason.strip():
            refusal = f"Error: a person denied this call. Their reason: {decision.reason}"
            return replace(turn, refusals={**turn.refusals, call.id or "": refusal})
        if not isinstance(decision, Approve) or (
            not decision.arguments and len(kept) == len(arguments_of(call))
        ):
            return turn
        arguments = self._edited(agent_id, turn, call, kept, decision.arguments)
        if arguments == arguments_of(call):
            return turn
        return replace(
            turn,
            edits={**turn.edits, call.id or "": arguments},
            session=maf_internals.session_with_arguments(turn.session, call, arguments),
        )

    def _edited(
        self,
        agent_id: str,
        turn: OpenTurn,
        call: Content,
        kept: dict[str, Any],
        changes: Mapping[str, Any],
    ) -> dict[str, Any]:
        tools = (
            named.tool
            for member in self._named(agent_id)
            if isinstance(member, AgentParticipant) and hasattr(member.agent, "default_options")
            for named in tools_of(member.agent)  # type: ignore[arg-type]
            if named.name == call.name
        )
        tool = next((tool for tool in tools if isinstance(tool, FunctionTool)), None)
        if tool is None and call.name in turn.schemas:
            tool = FunctionTool(name=call.name, input_model=turn.schemas[call.name])
        if tool is None:
            self._check_not_gone(agent_id, turn, call)
        if tool is None or call.hosted:
            raise ValueError(
                f"The arguments of {call.name!r} cannot be changed, because it is not among the "
                f"function tools of {agent_id}. Approve or deny it as it is."
            )
        known = list(tool.parameters().get("properties", ()))
        if unknown := [name for name in changes if name not in known]:
            raise ValueError(f"The tool {call.name!r} has no arguments {unknown}; it has {known}.")
        try:
            arguments: dict[str, Any] = kept | to_jsonable_python(dict(changes))
            maf_internals.check_tool_arguments(tool, arguments)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The tool {call.name!r} would refuse these arguments: {error}"
            ) from error
        return arguments

    def _check_not_gone(self, agent_id: str, turn: OpenTurn, call: Content) -> None:
        for participant in self._named(agent_id):
            if isinstance(participant, AgentParticipant) and call.id not in (turn.flaws or ()):
                flaw = flaws_of(participant, turn).get(call.id or "")
                if flaw is not None:
                    raise WorkflowChangedError(
                        f"That run waits for a call of {agent_id}, but {flaw}."
                    )

    def _named(self, agent_id: str) -> list[Participant]:
        return [each for key, each in self._participants if key == agent_id]


def _read_response(response: Content, call: Content) -> tuple[dict[str, Any], Decision]:
    """The arguments that a plain run's response leaves as they were, and its decision."""
    asked, given = arguments_of(call), response.function_call
    if response.approved is not True or given is None:
        return asked, response.approved is True
    if given.name != call.name:
        raise ValueError(f"The response approves {given.name!r}, but {call.name!r} was asked for.")
    if has_malformed_arguments(given):
        raise ValueError(f"The edited arguments of {call.name!r} are not a JSON object.")
    arguments = arguments_of(given)
    kept = {
        name: value
        for name, value in asked.items()
        if name in arguments and codec.are_equal(value, arguments[name])
    }
    changes = {name: value for name, value in arguments.items() if name not in kept}
    return kept, Approve(arguments=changes)


def answer_in(messages: Sequence[Message], question: Question) -> str:
    """The answer that a plain message gives."""
    if any(content.type != "text" for message in messages for content in message.contents):
        raise ValueError(
            f"The run waits for the answer of {question.agent_id}, which must be text."
        )
    return "\n".join(message.text for message in messages)
