"""Finds the string under the cursor, and what it names. It works on text that does not parse."""

import re
from typing import NamedTuple

from needlr_core.topology.decorator_specs import DECORATORS
from needlr_core.topology.kinds import Kind

# The parameters that take a name, for each decorator and each method of the factory.
# A kind means the name of such a workflow. None means the name of a class or a function.
_NAMING: dict[str, dict[str, Kind | None]] = {
    "handoffs_to": {"target": None},
    "delegates_to": {"target": None},
    "group_chat_member": {"group_name": Kind.GROUP_CHAT},
    "group_chat_moderator": {"group_name": Kind.GROUP_CHAT},
    "sequence_member": {"pipeline_name": Kind.SEQUENTIAL},
    "graph_node": {"graph_name": Kind.GRAPH},
    "loops_to": {"graph_name": Kind.GRAPH},
    "subworkflow": {
        "handoff": None,
        "group_chat": Kind.GROUP_CHAT,
        "pipeline": Kind.SEQUENTIAL,
        "graph": Kind.GRAPH,
        "output_from": None,
    },
    "create_handoff_workflow": {"initial_agent": None},
    "create_delegation_workflow": {"agent": None},
    "create_group_chat_workflow": {"group_name": Kind.GROUP_CHAT},
    "create_sequential_workflow": {"pipeline_name": Kind.SEQUENTIAL},
    "create_graph_workflow": {"graph_name": Kind.GRAPH},
}
# Python's `tokenize` gives up at a string with no end, which is just what is being typed.
_TOKEN = re.compile(
    r"""
    \#[^\n]*
    | (?P<long>'''|\"\"\") (?:\\.|(?!(?P=long)).)*+ (?P=long)?
    | (?P<quote>['"]) (?P<body>(?:\\.|(?!(?P=quote))[^\n])*+) (?P<closed>(?P=quote))?
    | \w+ | \S
    """,
    re.VERBOSE | re.DOTALL,
)


class Mention(NamedTuple):
    """A string that names a workflow of this kind, or with no kind, a class or a function."""

    kind: Kind | None
    parameter: str
    # What stands between the quotes, and its offsets in the text.
    body: str
    start: int
    end: int
    quote: str


def mention_at(text: str, offset: int) -> Mention | None:
    """The mention that holds the offset. The text's lines must end in line feeds."""
    # For each open bracket, the word before it.
    callees: list[str] = []
    before = last = ""
    for token in _TOKEN.finditer(text):
        if token.start() >= offset:
            break
        word = token[0]
        if token["quote"] and offset <= token.end("body") and callees:
            return _mention(token, offset, callees[-1], before, last)
        if word in ("(", "[", "{"):
            callees.append(last if word == "(" else "")
        elif word in (")", "]", "}"):
            del callees[-1:]
        if not word.startswith("#"):
            before, last = last, word
    return None


def _mention(
    token: re.Match[str], offset: int, callee: str, before: str, last: str
) -> Mention | None:
    parameters = _NAMING.get(_imported_name(token.string, callee), {})
    # After `(` comes the first argument, and after `=` the value of a keyword.
    parameter = {"(": next(iter(parameters), ""), "=": before}.get(last, "")
    if parameter not in parameters:
        return None
    # Without a closing quote, the rest of the line is other code.
    start, end = token.start("body"), token.end("body") if token["closed"] else offset
    body = token.string[start:end]
    return Mention(parameters[parameter], parameter, body, start, end, token["quote"])


def _imported_name(text: str, callee: str) -> str:
    """The decorator behind `from needlr_core import handoffs_to as callee`."""
    alias = re.search(rf"\b({'|'.join(DECORATORS)})\s+as\s+{re.escape(callee)}\b", text)
    return alias[1] if alias and callee else callee
