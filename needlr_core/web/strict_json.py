"""JSON for the libraries of AG-UI and MCP, which refuse half of a surrogate pair."""

import json
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from ..runtime.provider.fitting import encodable
from .errors import Invalid

_Model = TypeVar("_Model", bound=BaseModel)


def sendable(data: object) -> Any:
    """A copy that any client can parse. NaN, and whatever else JSON lacks, becomes text."""
    return json.loads(_text_of(data), parse_constant=str)


def validated(model: type[_Model], data: object) -> _Model:
    """A request's JSON values as the model. `Invalid` names a field, and quotes no validator."""
    try:  # From JSON, because only then does a strict model take a date as text.
        return model.model_validate_json(_text_of(data))
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"]))[:200] or "The request"
        raise Invalid(f"{field} is not valid ({first['type']}).") from None


def _text_of(data: object) -> str:
    return encodable(json.dumps(data, ensure_ascii=False, default=str))
