"""The rules about the members of group chats and pipelines."""

from .examples import (
    GOOD_CHAT,
    GOOD_STAGE,
    agent_class,
    chat,
    decorated_class,
    module,
    stage,
)
from .rule import NAME, Rule


def _panel(*chair_decorators: str) -> str:
    return module(
        decorated_class("Chair", "agent", *chair_decorators),
        decorated_class("Critic", "agent", _JOINS),
    )


_JOINS = 'group_chat_member("panel")'
_MODERATES = 'group_chat_moderator("panel")'

LONE_MEMBER = Rule(
    "NDL108",
    "A group chat has one member",
    "group chat {name!r} has only one member, {agent}",
    "add a second member, or check the spelling of the name",
    wrong=chat('"review"', '"reveiw"'),
    right=GOOD_CHAT,
    about=NAME,
)
REPEATED_MEMBER = Rule(
    "NDL109",
    "An agent joins the same group chat twice",
    "{agent} joins group chat {name!r} twice",
    "keep one; every member speaks again in each round",
    wrong=module(GOOD_CHAT, agent_class("Editor", *['group_chat_member("review")'] * 2)),
    right=module(GOOD_CHAT, agent_class("Editor", 'group_chat_member("review")')),
)
TIED_ORDER = Rule(
    "NDL110",
    "Two stages of a pipeline have the same order",
    "{agent} and {other} both have order {order} in pipeline {name!r}",
    "give each stage its own order; gaps are fine",
    wrong=module(GOOD_STAGE, stage("Editor", order=1)),
    right=module(GOOD_STAGE, stage("Editor", order=2)),
    about=("order",),
)
TWO_MODERATORS = Rule(
    "NDL144",
    "A group chat has two moderators",
    "{agent} moderates group chat {name!r}, but {other} already does",
    "keep one @group_chat_moderator for each chat",
    wrong=module(_panel(_MODERATES), decorated_class("Host", "agent", _MODERATES)),
    right=module(_panel(_MODERATES), decorated_class("Host", "agent", _JOINS)),
)
MODERATOR_IS_MEMBER = Rule(
    "NDL145",
    "A moderator is also a member of its chat",
    "{agent} moderates group chat {name!r}, and is a member of it too",
    "remove @group_chat_member; a moderator already speaks after each member",
    wrong=_panel(_MODERATES, _JOINS),
    right=_panel(_MODERATES),
)
LONE_MODERATOR = Rule(
    "NDL146",
    "A group chat has a moderator, but no member",
    "{agent} moderates group chat {name!r}, which has no member",
    "add a member, or check the spelling of the name",
    wrong=decorated_class("Chair", "agent", _MODERATES),
    right=_panel(_MODERATES),
    about=NAME,
)
MISSPELT_NAME = Rule(
    "NDL307",
    "A pipeline has one stage, and nearly the name of another pipeline",
    "pipeline {name!r} has only this stage, and its name is close to {other!r}",
    "correct the name, or ignore NDL307 if both pipelines are meant",
    wrong=module(GOOD_STAGE, stage("Editor", "nwes", 2)),
    right=module(GOOD_STAGE, stage("Editor", order=2)),
    is_error=False,
    about=NAME,
)
