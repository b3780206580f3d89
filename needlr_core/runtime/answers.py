"""Checks a person's decisions and answers against the workflow, and records them in the run."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from agent_framework import Content, FunctionTool, Message
from pydantic_core import to_jsonable_python

from ..controls import Approve, Decision, Deny
from ..records import Question
from . import maf_internals
from .agent.participant import AgentParticipant
from .agent.tool_names import tools_of
from .messages import arguments_of
from .person import Person
from .run_context import Participant
from .state.cursor import OpenTurn


class Answers:
    """`apply` raises a `ValueError` for a bad one. It changes no stored result, so none is lost."""

    def __init__(
        self,
        participants: Iterable[tuple[str, Participant]],
        decisions: Mapping[str, Decision],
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
        person = next((each for each in self._named(agent_id) if isinstance(each, Person)), None)
        if person is None:
            raise ValueError(f"That run asked {agent_id}, who is no person in this workflow.")
        try:
            return person.checked_answer(self._answers[question_id])
        except ValueError as error:
            raise ValueError(f"The answer of {agent_id} is not valid: {error}") from error

    def _decided(
        self, agent_id: str, turn: OpenTurn, request: Content, decision: Decision
    ) -> OpenTurn:
        call = request.function_call
        assert call is not None, "an approval request holds its call"
        is_approved = decision is True or isinstance(decision, Approve)
        turn = replace(turn, decisions={**turn.decisions, request.id or "": is_approved})
        if isinstance(decision, Deny) and decision.reason.strip():
            refusal = f"Error: a person denied this call. Their reason: {decision.reason}"
            return replace(turn, refusals={**turn.refusals, call.id or "": refusal})
        if not isinstance(decision, Approve) or not decision.arguments:
            return turn
        arguments = self._edited(agent_id, turn, call, decision.arguments)
        if arguments == arguments_of(call):
            return turn
        return replace(
            turn,
            edits={**turn.edits, call.id or "": arguments},
            session=maf_internals.session_with_arguments(turn.session, call, arguments),
        )

    def _edited(
        self, agent_id: str, turn: OpenTurn, call: Content, changes: Mapping[str, Any]
    ) -> dict[str, Any]:
        tools = (
            named.tool
            for each in self._named(agent_id)
            if isinstance(each, AgentParticipant) and hasattr(each.agent, "default_options")
            for named in tools_of(each.agent)  # type: ignore[arg-type]
            if named.name == call.name
        )
        tool = next((each for each in tools if isinstance(each, FunctionTool)), None)
        if tool is None and call.name in turn.schemas:
            tool = FunctionTool(name=call.name, input_model=turn.schemas[call.name])
        if tool is None or call.hosted:
            raise ValueError(
                f"The arguments of {call.name!r} cannot be changed, because it is not among the "
                f"function tools of {agent_id}. Approve or deny it as it is."
            )
        known = list(tool.parameters().get("properties", ()))
        if unknown := [name for name in changes if name not in known]:
            raise ValueError(f"The tool {call.name!r} has no arguments {unknown}; it has {known}.")
        try:
            arguments: dict[str, Any] = arguments_of(call) | to_jsonable_python(dict(changes))
            maf_internals.check_tool_arguments(tool, arguments)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"The tool {call.name!r} would refuse these arguments: {error}"
            ) from error
        return arguments

    def _named(self, agent_id: str) -> list[Participant]:
        return [each for key, each in self._participants if key == agent_id]


def answer_in(messages: Sequence[Message], question: Question) -> str:
    """The answer that a plain message gives."""
    if any(content.type != "text" for message in messages for content in message.contents):
        raise ValueError(
            f"The run waits for the answer of {question.agent_id}, which must be text."
        )
    return "\n".join(message.text for message in messages)
