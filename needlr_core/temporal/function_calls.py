"""The arguments of a function node, on their way to its activity and as they arrive."""

import json
from typing import Any

from agent_framework import Message

from ..runtime.graph.functions import FunctionCall, FunctionStep, StoredOutput
from ..runtime.values.value_type import UnstorableError, value_type
from .payloads import FunctionRequest
from .wire import DurabilityError, encode


def to_request(
    workflow_name: str, path: str, step: FunctionStep, call: FunctionCall
) -> FunctionRequest:
    return FunctionRequest(
        workflow=workflow_name,
        agent_id=step.id,
        path=path,
        outputs={name: each for name, each in call.outputs.items() if not isinstance(each, list)},
        output_lists={name: each for name, each in call.outputs.items() if isinstance(each, list)},
        values={name: _store_exactly(step, name, each) for name, each in call.values.items()},
        kwargs=call.request_data,
    )


def from_request(step: FunctionStep, request: FunctionRequest) -> FunctionCall:
    outputs: dict[str, StoredOutput | list[StoredOutput]] = {
        name: StoredOutput(*each) for name, each in request["outputs"].items()
    }
    for name, listed in request["output_lists"].items():
        outputs[name] = [StoredOutput(*each) for each in listed]
    values = {
        name: _load(_annotation(step, name), each) for name, each in request["values"].items()
    }
    return FunctionCall(outputs, values, request["kwargs"])


def _store_exactly(step: FunctionStep, name: str, value: Any) -> str:
    """Refuses a value that would reach the function as another one than in one process."""
    annotation = _annotation(step, name)
    if annotation is Message:
        return encode(value.to_dict()).decode()
    if annotation == list[Message]:
        return encode([each.to_dict() for each in value]).decode()
    is_untyped = annotation in (Any, object)
    try:
        stored = value_type(annotation).store_exactly(value)
        if not is_untyped or type(_load(annotation, stored)) is type(value):
            return stored
        problem = "It changes when it is stored as JSON and loaded again."
    except UnstorableError as error:
        problem = str(error)
    except Exception as error:
        problem = f"It cannot be stored as JSON ({type(error).__name__})."
    advice = (
        "Annotate the parameter with a type that pydantic can store, and import that at run time."
        if is_untyped
        else "You can also pass a key by which the function finds it."
    )
    raise DurabilityError(
        f"The {type(value).__name__} for the parameter {name!r} of {step.id} cannot travel to "
        f"a Temporal activity. {problem} {advice}"
    )


def _load(annotation: Any, stored: str) -> object:
    if annotation is Message:
        return Message.from_dict(json.loads(stored))
    if annotation == list[Message]:
        return list(map(Message.from_dict, json.loads(stored)))
    return value_type(annotation).load(stored)


def _annotation(step: FunctionStep, name: str) -> Any:
    for parameter in step.parameters:
        if parameter.name == name:
            return parameter.annotation
    raise DurabilityError(f"On this worker, the function {step.id} has no parameter {name!r}.")
