"""The JSON in a reply, which many models put in a Markdown code fence, and its problems."""

import re

from pydantic import ValidationError
from pydantic_core import InitErrorDetails, PydanticCustomError

from . import exact_json

_FENCE = re.compile(r"^[ \t]*(?:```+|~~~+)", re.MULTILINE)
_LANGUAGE = re.compile(r"\A[ \t]*json[c5]?", re.IGNORECASE)
_MOST_PROBLEMS = 10
_LONGEST_PROBLEM = 300


def json_in(reply: str) -> str:
    """The reply's one fenced block, or else all of it. Raises `ValidationError` if too deep."""
    parts = _FENCE.split(reply)  # No line of valid JSON begins with a fence.
    if len(parts) == 2 and parts[1].rstrip().endswith("```"):  # It closes on the JSON's last line.
        parts = [parts[0], parts[1].rstrip().rstrip("`"), ""]
    text = _LANGUAGE.sub("", parts[1]).strip() if len(parts) == 3 else reply
    if exact_json.has_more_levels(text):
        problem = PydanticCustomError("too_deep", "{why}", {"why": exact_json.TOO_DEEP})
        details = InitErrorDetails(type=problem, input=text)
        raise ValidationError.from_exception_data("the reply", [details], hide_input=True)
    return text


def problems_in(error: ValidationError, whole: str) -> list[str]:
    """What a model is told to correct, as lines. `whole` names the value, if no field is wrong."""
    problems = [
        f"- {'.'.join(map(str, problem['loc'])) or whole}: {problem['msg']}"
        for problem in error.errors()[:_MOST_PROBLEMS]
    ]
    lines = [
        line if len(line) <= _LONGEST_PROBLEM else f"{line[:_LONGEST_PROBLEM]}..."
        for line in problems
    ]
    if (more := error.error_count() - len(lines)) > 0:
        lines.append(f"- and {more} more")
    return lines
