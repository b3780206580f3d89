"""How a call's options and a function node's arguments travel to an activity.

A declared option may hold a class, which is not JSON, or an API key, which must stay out of the
history. So the workflow sends only how the options differ from the declared ones, and the activity
applies that to the options that its own worker declares.
"""

import json
from collections.abc import Mapping
from typing import Any

from agent_framework import Message

from ..runtime.graph.functions import FunctionCall, FunctionStep, StoredOutput
from ..runtime.values.value_type import UnstorableError, value_type
from .payloads import FunctionRequest, OptionDiff
from .wire import DurabilityError, encode


def diff_options(declared: Mapping[str, Any], actual: Mapping[str, Any]) -> OptionDiff:
    diff = OptionDiff(kept=[], set={}, inner={})
    for key, value in actual.items():
        if key in declared and value == declared[key]:
            diff["kept"].append(key)
        elif isinstance(value, Mapping) and isinstance(declared.get(key), Mapping):
            diff["inner"][key] = diff_options(declared[key], value)
        else:
            diff["set"][key] = value
    return diff


def apply_diff(declared: Mapping[str, Any], diff: OptionDiff) -> dict[str, Any]:
    kept = {key: declared[key] for key in diff["kept"] if key in declared}
    inner = {
        key: apply_diff(declared.get(key, {}), nested) for key, nested in diff["inner"].items()
    }
    return {**kept, **inner, **diff["set"]}


def to_request(
    workflow_name: str, path: str, step: FunctionStep, call: FunctionCall
) -> FunctionRequest:
    request = FunctionRequest(
        workflow=workflow_name,
        agent_id=step.id,
        path=path,
        outputs={
            name: output for name, output in call.outputs.items() if not isinstance(output, list)
        },
        output_lists={
            name: output for name, output in call.outputs.items() if isinstance(output, list)
        },
        values={name: _store_exactly(step, name, value) for name, value in call.values.items()},
        kwargs=call.request_data,
    )
    if states := step.injected.states_in(call.states):
        request["states"] = states
    return request


def from_request(step: FunctionStep, request: FunctionRequest) -> FunctionCall:
    outputs: dict[str, StoredOutput | list[StoredOutput]] = {
        name: StoredOutput(*output) for name, output in request["outputs"].items()
    }
    for name, listed in request["output_lists"].items():
        outputs[name] = [StoredOutput(*output) for output in listed]
    values = {
        name: _load(_annotation(step, name), value) for name, value in request["values"].items()
    }
    return FunctionCall(outputs, values, request["kwargs"], dict(request.get("states", {})))


def _store_exactly(step: FunctionStep, name: str, value: Any) -> str:
    """Return an argument as JSON. Refuse a value that would not come back the same."""
    annotation = _annotation(step, name)
    if annotation is Message:
        return encode(value.to_dict()).decode()
    if annotation == list[Message]:
        return encode([message.to_dict() for message in value]).decode()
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
