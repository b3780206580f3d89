"""A workflow as an MCP tool: the types of its arguments and of its reply."""

import json
from typing import Any, Union

from mcp.types import Tool
from pydantic import BaseModel, ConfigDict, Field, create_model

from ..decorators.wiring import is_member
from ..records import StopReason
from ..runtime.conversation.engine import Conversation
from ..runtime.graph.graph import Graph
from ..runtime.result import WorkflowResult
from ..runtime.run.built import BuiltWorkflow
from ..runtime.values.value_type import output_type_of, value_type
from .strict_json import sendable


class OpenQuestion(BaseModel):
    """A question to the user. The next message in the conversation answers it."""

    id: str
    text: str
    answer_schema: dict[str, Any] | None = Field(serialization_alias="schema")


class WorkflowTool:
    """The typed tool of one workflow."""

    def __init__(self, name: str, built: BuiltWorkflow) -> None:
        self._built = built
        self.arguments: type[Any] = create_model(
            "Arguments",
            __config__=ConfigDict(extra="forbid"),
            message=_message_type(built),
            conversation=(
                str | None,
                Field(None, description="The id of a conversation. Leave it out to start one."),
            ),
        )
        self._reply = create_model(
            "Reply",
            conversation=(str, Field(description="Give it to the next call, to go on.")),
            stop_reason=StopReason,
            text=(str, Field(description="What the workflow says to the user.")),
            answer=(_answer_type(built), Field(description="Null until the run has ended.")),
            questions=list[OpenQuestion],
        )
        self.definition = Tool(
            name=name,
            description=f"Send a message to the workflow {name!r}, and wait for its reply.",
            input_schema=self.arguments.model_json_schema(),
            output_schema=self._reply.model_json_schema(mode="serialization"),
        )

    def reply(self, conversation: str, result: WorkflowResult) -> dict[str, Any]:
        """All of the result that the conversation's owner may see, as JSON values."""
        questions = [
            {"id": question.id, "text": question.text, "schema": question.schema}
            for question in result.questions
            if question.is_for_user
        ]
        reply: dict[str, Any] = sendable(
            {
                "conversation": conversation,
                "stop_reason": result.stop_reason,
                "text": result.text if result._has_public_text else "",
                "answer": self._answer_of(result),
                "questions": questions,
            }
        )
        return reply

    def _answer_of(self, result: WorkflowResult) -> object:
        """None if there is no answer, or if JSON cannot hold it, as with an infinite float."""
        try:
            reply = self._reply.model_construct(answer=self._built.with_answer(result).answer)
            answer = reply.model_dump(mode="json", by_alias=True, warnings=False)["answer"]
            json.dumps(answer, allow_nan=False)
        except (LookupError, ValueError):
            return None
        return answer


def _message_type(built: BuiltWorkflow) -> Any:
    """The model that a graph's roots take, or else text. A user's answer is always text."""
    model = built.engine.message_type
    if model is None or not _has_schema(model):
        return str
    return model | str if _users(built) else model


def _answer_type(built: BuiltWorkflow) -> Any:
    """The union of the outputs of the members whose turns are public, and None."""
    engine, types = built.engine, list[Any]()
    if isinstance(engine, Graph):
        speakers = set(engine.plan.answer_from)
    else:
        assert isinstance(engine, Conversation)
        routing = engine.routing
        speakers = {agent for node, agent in routing.nodes.items() if routing.may_answer(node)}
    for speaker in sorted(speakers - _users(built)):
        member = built.live.classes.get(speaker)
        output = output_type_of(member) if is_member(member) else None
        types.append(output.annotation if output else str)
    return Union[(*types, None)] if all(map(_has_schema, types)) else Any


def _users(built: BuiltWorkflow) -> set[str]:
    participants = built.engine.participants.items()
    return {name for name, participant in participants if getattr(participant, "is_user", False)}


def _has_schema(annotation: Any) -> bool:
    return bool(value_type(annotation).schema())
