"""The rules about delegates, people, moderators and subworkflows. `rules` explains the examples."""

from .rule import Rule

ALL: list[Rule] = []


def _rule(code: str, title: str, message: str, hint: str, wrong: str, right: str) -> Rule:
    ALL.append(Rule(code, title, message, hint, wrong, right))
    return ALL[-1]


# The functions and constants from here to the first rule build the examples.


def _class(name: str, *decorators: str) -> str:
    return "".join(f"@{line}\n" for line in decorators) + f"class {name}: ...\n"


def _module(*parts: str) -> str:
    return "\n".join(parts)


def _office(*lead_decorators: str, expert: tuple[str, ...] = ("agent",)) -> str:
    return _module(_class("Expert", *expert), _class("Lead", "agent", *lead_decorators))


def _newsroom(arguments: str, link: str = "delegates_to") -> str:
    return _module(
        _class("Writer", "agent", 'sequence_member("news", 1)'),
        _class("News", f"subworkflow({arguments})"),
        _class("Lead", "agent", f"{link}(News)"),
    )


def _panel(*chair_decorators: str) -> str:
    return _module(_class("Chair", "agent", *chair_decorators), _class("Critic", "agent", _JOINS))


_ASKS = "delegates_to(Expert)"
_JOINS = 'group_chat_member("panel")'
_MODERATES = 'group_chat_moderator("panel")'
_GOOD_NEWSROOM = _newsroom('pipeline="news"')

NESTING_CYCLE = _rule(
    "NDL136",
    "Delegates or subworkflows form a cycle",
    "this work would run inside itself: {cycle}",
    "remove one step of the cycle; a delegate's answer goes back to its caller by itself",
    wrong=_office(_ASKS, expert=("agent", 'delegates_to("Lead")')),
    right=_office(_ASKS),
)
REPEATED_DELEGATION = _rule(
    "NDL137",
    "The same delegation is declared twice",
    "{agent} delegates to {target} twice",
    "keep one, and join the reasons; the model can call a delegate many times",
    wrong=_office('delegates_to(Expert, "Tax")', 'delegates_to(Expert, "Law")'),
    right=_office('delegates_to(Expert, "Tax and law")'),
)
TWO_ROLES = _rule(
    "NDL138",
    "A class has more than one of `@agent`, `@human` and `@subworkflow`",
    "{name} has more than one of @agent, @human and @subworkflow",
    "keep one; @human and @subworkflow are used in place of @agent",
    wrong=_office(_ASKS, expert=("agent", "human")),
    right=_office(_ASKS, expert=("human",)),
)
NO_MODEL = _rule(
    "NDL139",
    "A person or a subworkflow hands off, delegates or moderates",
    "{name} is {role}, so it cannot {action}",
    "only a model can make that choice; move the decorator to a class with @agent",
    wrong=_office(expert=("human", 'handoffs_to("Lead")')),
    right=_office("handoffs_to(Expert)", expert=("human",)),
)
NOT_ONE_WORKFLOW = _rule(
    "NDL140",
    "A subworkflow does not name exactly one workflow",
    "{name} names {count} workflows, and must name one",
    "give exactly one of `handoff`, `group_chat`, `pipeline` and `graph`",
    wrong=_newsroom('pipeline="news", graph="news"'),
    right=_GOOD_NEWSROOM,
)
UNKNOWN_SUBWORKFLOW = _rule(
    "NDL141",
    "A subworkflow names a workflow that nothing declares",
    "{problem}",
    "declare it, or check the name and the kind",
    wrong=_newsroom('pipeline="nwes"'),
    right=_GOOD_NEWSROOM,
)
UNKNOWN_OUTPUT = _rule(
    "NDL142",
    "`output_from` does not name one member of the subworkflow",
    "output_from={member!r} names {count} of {workflow}",
    "give the class, the function or the id of one of that workflow's members",
    wrong=_newsroom('pipeline="news", output_from="Editor"'),
    right=_newsroom('pipeline="news", output_from="Writer"'),
)
MISPLACED_SUBWORKFLOW = _rule(
    "NDL143",
    "A subworkflow is neither a graph node nor a delegate",
    "{name} is a subworkflow, so it cannot be {place}",
    "make it a graph node, or delegate to it",
    wrong=_newsroom('pipeline="news"', link="handoffs_to"),
    right=_GOOD_NEWSROOM,
)
TWO_MODERATORS = _rule(
    "NDL144",
    "A group chat has two moderators",
    "{agent} moderates group chat {name!r}, but {other} already does",
    "keep one @group_chat_moderator for each chat",
    wrong=_module(_panel(_MODERATES), _class("Host", "agent", _MODERATES)),
    right=_module(_panel(_MODERATES), _class("Host", "agent", _JOINS)),
)
MODERATOR_IS_MEMBER = _rule(
    "NDL145",
    "A moderator is also a member of its chat",
    "{agent} moderates group chat {name!r}, and is a member of it too",
    "remove @group_chat_member; a moderator already speaks after each member",
    wrong=_panel(_MODERATES, _JOINS),
    right=_panel(_MODERATES),
)
LONE_MODERATOR = _rule(
    "NDL146",
    "A group chat has a moderator, but no member",
    "{agent} moderates group chat {name!r}, which has no member",
    "add a member, or check the spelling of the name",
    wrong=_class("Chair", "agent", _MODERATES),
    right=_panel(_MODERATES),
)
