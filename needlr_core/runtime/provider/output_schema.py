"""The schema of a typed output, in the form that each provider takes.

Most providers take only an object, so any other type is wrapped in one, and unwrapped from the
reply. Where the provider's SDK can make the form, it does. The client has already imported it.
"""

import json
import re
import sys
from collections.abc import AsyncIterator, Iterator, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

from agent_framework import ChatResponse, ChatResponseUpdate, Message, ResponseStream
from pydantic import BaseModel

from .fitting import valid_name

Schema = dict[str, Any]

_NEEDS_OBJECT_ROOT = ("openai", "anthropic", "bedrock", "mistral")
_BOUNDS = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minLength", "maxLength", "minItems", "maxItems"}
)
_TYPE_KEYWORDS = frozenset({"type", "$ref", "anyOf", "oneOf", "allOf", "enum", "const"})

Stream = ResponseStream[ChatResponseUpdate, ChatResponse[Any]]
_WRAPPED = re.compile(r'\s*(?:```\w*\s*)?\{\s*"value"\s*:(.*)\}\s*(?:```\s*)?', re.DOTALL)


class OutputFormat(NamedTuple):
    response_format: Any
    """What to send in place of the pydantic model, or the model itself."""
    is_wrapped: bool = False
    """Whether the reply will be an object that holds the output."""


def output_format_for(model: type[BaseModel], provider: str | None) -> OutputFormat:
    if provider not in _NEEDS_OBJECT_ROOT:
        return OutputFormat(model)
    name, schema = valid_name(model.__name__), with_root_in_place(model.model_json_schema())
    # Anthropic's client would close a dict at the root, so that it is always empty.
    is_wrapped = schema.get("type") != "object" or (provider == "anthropic" and _is_dict(schema))
    if is_wrapped:
        schema = wrapped(schema)
    if provider == "openai" and "openai" in sys.modules:
        return OutputFormat(_for_openai(name, schema), is_wrapped)
    if provider == "anthropic" and hasattr(sys.modules.get("anthropic"), "transform_schema"):
        return OutputFormat(_for_anthropic(schema), is_wrapped)
    if provider == "bedrock":
        return OutputFormat(_for_bedrock(name, schema), is_wrapped)
    if is_wrapped:
        return OutputFormat(_json_schema_format(name, schema, strict=True), is_wrapped)
    return OutputFormat(model)


def with_root_in_place(schema: Schema) -> Schema:
    """Return a copy with a root that is no reference, as that of a recursive model is."""
    schema = deepcopy(schema)  # The steps after this one change it in place.
    while "$ref" in schema:
        schema |= deepcopy(_definition(schema.pop("$ref"), schema))
    return schema


def _definition(reference: str, root: Schema) -> Schema:
    definition: Schema = root["$defs"][reference.rpartition("/")[2]]
    return definition


def _parts(schema: Schema) -> Iterator[Schema]:
    """The schema, and every schema inside it."""
    yield schema
    inner = [schema.get("items"), schema.get("additionalProperties")]
    for key in ("$defs", "properties", "patternProperties"):
        inner += schema.get(key, {}).values()
    for key in ("anyOf", "oneOf", "allOf", "prefixItems"):
        inner += schema.get(key, ())
    for part in inner:
        if isinstance(part, dict):
            yield from _parts(part)


def _is_dict(part: Schema) -> bool:
    return part.get("type") == "object" and "properties" not in part


def _json_schema_format(name: str, schema: Schema, *, strict: bool) -> Schema:
    json_schema = {"name": name, "schema": schema, "strict": strict}
    return {"type": "json_schema", "json_schema": json_schema}


def _for_openai(name: str, schema: Schema) -> Schema:
    """Return a strict schema if possible. Given the class, the SDK would lose bad replies."""
    parts = list(_parts(schema))
    if not all(map(_fits_strict_mode, parts)):
        for part in parts:
            if part.get("type") == "array":
                part.setdefault("items", {})  # A tuple has none, and OpenAI demands it.
        return _json_schema_format(name, schema, strict=False)
    for part in parts:
        # The SDK replaces a described reference with its definition, without end if that recurs.
        is_described = "$ref" in part and len(part) > 1
        if is_described and '"$ref"' in json.dumps(_definition(part["$ref"], schema)):
            part["anyOf"] = [{"$ref": part.pop("$ref")}]
    # The SDK takes only a class.
    holder = type(name, (BaseModel,), {"model_json_schema": classmethod(lambda *_, **__: schema)})
    strict = sys.modules["openai"].pydantic_function_tool(holder)["function"]["parameters"]
    return _json_schema_format(name, dict(strict), strict=True)


def _fits_strict_mode(part: Schema) -> bool:
    """OpenAI's strict mode has no dict, set, tuple or `Any`, and allows no extra fields."""
    if _is_dict(part) or part.get("additionalProperties") or part.get("uniqueItems"):
        return False
    return "prefixItems" not in part and not _TYPE_KEYWORDS.isdisjoint(part)


def _for_anthropic(schema: Schema) -> Schema:
    """Return the schema without bounds or open objects, which Anthropic refuses."""
    # The SDK would make a dict always empty. The provider's error is better than lost data.
    if any(_is_dict(part) or _TYPE_KEYWORDS.isdisjoint(part) for part in _parts(schema)):
        return {"schema": schema}
    return {"schema": sys.modules["anthropic"].transform_schema(schema)}


def _for_bedrock(name: str, schema: Schema) -> Schema:
    """Move the bounds, which Bedrock refuses, into the descriptions."""
    for part in _parts(schema):
        if bounds := {key: part.pop(key) for key in list(part) if key in _BOUNDS}:
            part["description"] = f"{part.get('description', '')} {json.dumps(bounds)}".lstrip()
        if _is_dict(part) and not isinstance(part.get("additionalProperties"), dict):
            part["additionalProperties"] = {}  # Else the client would make it always empty.
    return {"name": name, "schema": schema}


def wrapped(schema: dict[str, Any]) -> dict[str, Any]:
    """The schema of an object whose only field has the given schema."""
    value = {key: part for key, part in schema.items() if key != "$defs"}
    definitions = {"$defs": schema["$defs"]} if "$defs" in schema else {}
    return {"type": "object", "properties": {"value": value}, "required": ["value"], **definitions}


def unwrap(pieces: Sequence[Message | ChatResponseUpdate]) -> None:
    """Replace the text of one reply with the value in it. Any other text stays as it is."""
    texts = [content for piece in pieces for content in piece.contents if content.type == "text"]
    if not (match := _WRAPPED.fullmatch("".join(content.text or "" for content in texts))):
        return
    try:
        json.loads(match[1])  # Only a check: the text itself keeps every digit of a number.
    except (ValueError, RecursionError):
        return
    for content in texts:
        content.text = ""
    texts[-1].text = match[1].strip()


def unwrapped_stream(stream: Stream) -> Stream:
    """Return a stream of the unwrapped value. Its updates come only when the reply is whole."""

    async def updates() -> AsyncIterator[ChatResponseUpdate]:
        async with stream:
            held = [update async for update in stream]
            await stream.get_final_response()
        unwrap(held)
        for update in held:
            yield update

    return ResponseStream(updates(), finalizer=ChatResponse.from_updates)
