"""The rules about declarations that the scanner or the factory cannot read."""

from .examples import (
    COUNT,
    GOOD_DESK,
    GOOD_STAGE,
    agent_class,
    desk,
    module,
)
from .rule import Rule

_LOGGED = (
    "from functools import wraps\n\n"
    "def logged(function):\n"
    "    @wraps(function)\n"
    "    def wrapper(text): return function(text)\n"
    "    return wrapper\n\n@logged\n"
) + COUNT[:-1]

FORWARD_REFERENCE = Rule(
    "NDL104",
    "A name is used before it is defined",
    "{name} {problem}",
    "define or import it above this class",
    wrong=desk("handoffs_to(Billing)"),
    right=GOOD_DESK,
)
HIDDEN_NODE = Rule(
    "NDL151",
    "The factory cannot find a node under a name of its module",
    "{module}, line {line}: the node {node} of graph {name!r} cannot be found in the module",
    "give it its own module-level name; other decorators must return it, or use functools.wraps",
    wrong=_LOGGED.replace("    @wraps(function)\n", "").partition("\n\n")[2],
    right=_LOGGED,
)
DEFINED_AGAIN = Rule(
    "NDL152",
    "A notebook has defined a member again, but its old definition is still in use",
    "{name} was defined again, but {user} still has the old definition",
    "run the cells that use it again, and then make the factory again",
    wrong=module(
        agent_class("Billing"),
        agent_class("Triage", "handoffs_to(Billing)"),
        agent_class("Billing"),
    ),
    right=module(agent_class("Billing"), agent_class("Triage", "handoffs_to(Billing)")),
)
UNREADABLE_ARGUMENT = Rule(
    "NDL201",
    "A name, target or order cannot be read without running the code",
    "cannot read {argument} of @{decorator} without running the code",
    "use a literal, a class, a module-level constant or a StrEnum member",
    wrong=module("import os\n", agent_class("Writer", 'sequence_member(os.getenv("DESK"), 1)')),
    right=module('DESK = "news"\n', agent_class("Writer", "sequence_member(DESK, 1)")),
)
UNFOLLOWABLE_USE = Rule(
    "NDL202",
    "A decorator is used where the scanner cannot follow it",
    "cannot follow this use of {decorator}: {problem}",
    "put the decorator on a module-level class, and write its arguments out",
    wrong=module(agent_class("Writer"), 'sequence_member("news", 1)(Writer)\n'),
    right=GOOD_STAGE,
)
BAD_ARGUMENTS = Rule(
    "NDL203",
    "A decorator would reject its arguments",
    "@{decorator} {problem}",
    "compare the call with the decorator's signature",
    wrong=agent_class("Writer", 'sequence_member("news")'),
    right=GOOD_STAGE,
)
