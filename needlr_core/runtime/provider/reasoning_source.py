"""Reasoning goes back only to the API that gave it. Any other refuses it, or cannot read it."""

from collections.abc import Iterable

from agent_framework import Content

_SOURCE = "needlr_reasoning_source"


def mark_source(api: str, contents: Iterable[Content]) -> None:
    for content in contents:
        if content.type == "text_reasoning":
            content.additional_properties[_SOURCE] = api


def is_from_another_api(content: Content, api: str | None) -> bool:
    """Where either side is not known, the reasoning is kept. Older marks name no host."""
    if api is None:
        return False
    return content.additional_properties.get(_SOURCE, api) not in (api, api.partition("@")[0])
