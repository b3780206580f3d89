"""Lists a libcst node's children. libcst's own visitors take three times as long as parsing."""

from dataclasses import fields
from functools import cache

import libcst as cst

# Layout and punctuation, and names that are not references.
_SKIPPED_WORDS = {
    *("whitespace", "lines", "header", "footer", "newline", "indent", "asynchronous"),
    *("lpar", "rpar", "lbracket", "rbracket", "lbrace", "rbrace"),
    *("comma", "colon", "semicolon", "dot", "equal", "star", "operator", "separator"),
    *("keyword", "attr", "key", "conversion", "start", "end"),
}


@cache
def _child_fields(node_type: type[cst.CSTNode]) -> tuple[str, ...]:
    names = [field.name for field in fields(node_type)]
    kept = [name for name in names if _SKIPPED_WORDS.isdisjoint(name.split("_"))]
    if node_type in (cst.DictElement, cst.MatchMappingElement):
        kept.append("key")
    return tuple(kept)


@cache
def _is_node(value_type: type) -> bool:
    return issubclass(value_type, cst.CSTNode)


def children(node: cst.CSTNode) -> list[cst.CSTNode]:
    """The child nodes that can mention or bind a name."""
    found: list[cst.CSTNode] = []
    for name in _child_fields(type(node)):
        value = getattr(node, name)
        value_type: type = type(value)
        if value_type in (tuple, list):
            found += value
        elif _is_node(value_type):
            found.append(value)
    return found
