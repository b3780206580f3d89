"""The schema of a typed output, in the form that a provider takes.

Where a provider's SDK can make that form, it does. The provider's client has already imported it.
"""

import json
import sys
from typing import Any

from .contents import valid_name

_BOUNDS = frozenset(
    {"minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"}
    | {"minLength", "maxLength", "minItems", "maxItems"}
)


def response_format_for(model: Any, provider: str | None) -> Any:
    """What to send in place of the pydantic model, or the model itself."""
    if provider == "openai" and "openai" in sys.modules:
        return _for_openai(model)
    if provider == "anthropic" and hasattr(sys.modules.get("anthropic"), "transform_schema"):
        return _for_anthropic(model)
    if provider == "bedrock":
        schema = _with_bounds_as_text(model.model_json_schema())
        return {"name": valid_name(model.__name__), "schema": schema}
    return model


def _for_openai(model: Any) -> dict[str, Any]:
    """Given the class, the SDK also parses replies, and loses bad ones."""
    schema = sys.modules["openai"].pydantic_function_tool(model)["function"]["parameters"]
    json_schema = {"name": valid_name(model.__name__), "schema": dict(schema), "strict": True}
    return {"type": "json_schema", "json_schema": json_schema}


def _for_anthropic(model: Any) -> Any:
    """Anthropic refuses bounds, and nested objects that allow other keys."""
    try:
        schema = sys.modules["anthropic"].transform_schema(model)
    except ValueError:  # A field has no type. The provider's error says which.
        return model
    # A dict field would now be always empty. The provider's error is better than lost data.
    return model if '"properties": {}' in json.dumps(schema) else {"schema": schema}


def _with_bounds_as_text(part: Any) -> Any:
    """Bedrock refuses bounds. The model can still read them in the description."""
    if isinstance(part, list):
        return list(map(_with_bounds_as_text, part))
    if not isinstance(part, dict):
        return part
    # A field of the model may have such a name too. Its value is a schema, and not a number.
    bounds = {k: v for k, v in part.items() if k in _BOUNDS and isinstance(v, int | float)}
    rest = {key: _with_bounds_as_text(value) for key, value in part.items() if key not in bounds}
    if bounds:
        rest["description"] = f"{rest.get('description', '')} {json.dumps(bounds)}".lstrip()
    return rest
