"""The rules about whole workflows: their names, their helpers, and one inside another."""

from .examples import (
    ASKS,
    GOOD_CHAT,
    GOOD_STAGE,
    decorated_class,
    module,
    office,
    stage,
)
from .rule import NAME, Rule

_WORKFLOW = ("handoff", "group_chat", "pipeline", "graph")


def _newsroom(arguments: str) -> str:
    return module(
        decorated_class("Writer", "agent", 'sequence_member("news", 1)'),
        decorated_class("News", f"subworkflow({arguments})"),
        decorated_class("Lead", "agent", "delegates_to(News)"),
    )


_GOOD_NEWSROOM = _newsroom('pipeline="news"')

HELPER_COLLISION = Rule(
    "NDL113",
    "Two workflows of a package would get the same helper",
    "{name!r} and {other!r} would both be {helper}",
    "rename one of them",
    wrong=module(stage("Writer", "daily-news"), stage("Editor", "daily_news")),
    right=module(stage("Writer", "daily-news"), stage("Editor", "weekly-news")),
    about=NAME,
)
IMPOSSIBLE_HELPER = Rule(
    "NDL114",
    "No helper can be named after a workflow",
    "no helper can be named after {name!r}",
    "put a letter or a digit in the name; the generated function is named after it",
    wrong=stage("Writer", "!!!"),
    right=GOOD_STAGE,
    about=NAME,
)
UNKNOWN_WORKFLOW = Rule(
    "NDL115",
    "The factory is asked for a workflow that nothing declares",
    "{problem}",
    "declare it, or check the name and the factory's `packages`",
    wrong=module(GOOD_CHAT, 'factory.create_group_chat_workflow("reveiw")\n'),
    right=module(GOOD_CHAT, 'factory.create_group_chat_workflow("review")\n'),
)
NESTING_CYCLE = Rule(
    "NDL136",
    "Delegates or subworkflows form a cycle",
    "this work would run inside itself: {cycle}",
    "remove one step of the cycle; a delegate's answer goes back to its caller by itself",
    wrong=office(ASKS, expert=("agent", 'delegates_to("Lead")')),
    right=office(ASKS),
    about=("target", *_WORKFLOW),
)
NOT_ONE_WORKFLOW = Rule(
    "NDL140",
    "A subworkflow does not name exactly one workflow",
    "{name} names {count} workflows, and must name one",
    "give exactly one of `handoff`, `group_chat`, `pipeline` and `graph`",
    wrong=_newsroom('pipeline="news", graph="news"'),
    right=_GOOD_NEWSROOM,
)
UNKNOWN_SUBWORKFLOW = Rule(
    "NDL141",
    "A subworkflow names a workflow that nothing declares",
    "{problem}",
    "declare it, or check the name and the kind",
    wrong=_newsroom('pipeline="nwes"'),
    right=_GOOD_NEWSROOM,
    about=_WORKFLOW,
)
UNKNOWN_OUTPUT = Rule(
    "NDL142",
    "`output_from` does not name one member of the subworkflow",
    "output_from={member!r} names {count} of {workflow}",
    "give the class, the function or the id of one of that workflow's members",
    wrong=_newsroom('pipeline="news", output_from="Editor"'),
    right=_newsroom('pipeline="news", output_from="Writer"'),
    about=("output_from",),
)
