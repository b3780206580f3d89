"""Every rule. Some of them are defined in `graph_rules` and `team_rules`.

A rule's two examples are run as tests, and are shown by `explain` and the docs.
An example is the body of `shop/agents.py`, with `needlr_core`'s names imported. A comment line
that holds only a path starts another file. Codes are stable: never renumber or reuse one.
"""

from . import graphs as graph_rules
from . import teams as team_rules
from .rule import Rule as Rule

RULES: dict[str, Rule] = {rule.code: rule for rule in (*graph_rules.ALL, *team_rules.ALL)}


def _rule(
    code: str, title: str, message: str, hint: str, wrong: str, right: str, *, is_error: bool = True
) -> Rule:
    RULES[code] = Rule(code, title, message, hint, wrong, right, is_error)
    return RULES[code]


# The functions and constants from here to the first rule build the examples.


def _agent(name: str, *decorators: str) -> str:
    return "".join(f"@{line}\n" for line in ("agent", *decorators)) + f"class {name}: ...\n"


def _module(*parts: str) -> str:
    return "\n".join(parts)


def _desk(*triage_decorators: str) -> str:
    return _module(_agent("Triage", *triage_decorators), _agent("Billing"))


def _chat(writer_arguments: str, reviewer_arguments: str) -> str:
    return _module(
        _agent("Writer", f"group_chat_member({writer_arguments})"),
        _agent("Reviewer", f"group_chat_member({reviewer_arguments})"),
    )


def _stage(name: str, pipeline: str = "news", order: int = 1) -> str:
    return _agent(name, f'sequence_member("{pipeline}", {order})')


def _stopping_stage(decorator: str, arguments: str) -> str:
    condition = f"{decorator}(KeywordTerminationCondition, {arguments})"
    return _agent("Writer", 'sequence_member("news", 1)', condition)


def _tool_user(tools: str) -> str:
    functions = "def pay() -> str: ...\ndef refund() -> str: ...\n"
    return _module(functions, _stage("Clerk").replace("@agent", f"@agent(tools=[{tools}])"))


_GOOD_DESK = _desk('handoffs_to("Billing")')
_GOOD_CHAT = _chat('"review"', '"review"')
_GOOD_STAGE = _stage("Writer")
_GOOD_STOP = _stopping_stage("workflow_run_termination_condition", '"DONE"')
_COUNT = '@graph_node("words")\ndef count(text: str) -> int: ...\n\n'
_LOGGED = (
    "from functools import wraps\n\n"
    "def logged(function):\n"
    "    @wraps(function)\n"
    "    def wrapper(text): return function(text)\n"
    "    return wrapper\n\n@logged\n"
) + _COUNT[:-1]
_TWO_BILLINGS = _module(
    "# shop/eu.py\n" + _stage("Billing", "eu"), "# shop/us.py\n" + _stage("Billing", "us")
)

SYNTAX = _rule(
    "NDL001",
    "A file that declarations may depend on is not valid Python",
    "cannot parse this file: {problem}",
    "fix the file, or add its module to `exclude`",
    wrong="@agent\nclass Writer\n",
    right=_GOOD_STAGE,
)
TOO_COMPLEX = _rule(
    "NDL002",
    "A file that must be parsed is too large or nested too deeply",
    "this file {problem}",
    "move the data or the long expression to a module of its own",
    wrong=_module("TABLE = [...]  # More than 2 MB of it.\n", _GOOD_STAGE),
    right=_module("from shop.tables import TABLE\n", _GOOD_STAGE),
)
FILE_ACCESS = _rule(
    "NDL003",
    "A file or folder cannot be read or written",
    "cannot {action} this: {problem}",
    "check its permissions, or add it to `exclude`",
    wrong="# chmod 000 shop/agents.py\n",
    right="# chmod 644 shop/agents.py\n",
)
BAD_CONFIG = _rule(
    "NDL004",
    "The configuration is wrong",
    "{problem}",
    "[tool.needlr] takes `paths`, `exclude` and `ignore`, each a list of strings, and `factory`",
    wrong='# pyproject.toml\n[tool.needlr]\npath = "shop"\n',
    right='# pyproject.toml\n[tool.needlr]\npaths = ["."]\n',
)
FOREIGN_OUTPUT = _rule(
    "NDL005",
    "A file of your own has the generated module's name",
    "this file does not have the needlr-gen header, so it is not overwritten",
    "rename or delete it",
    wrong=_module(_GOOD_STAGE, "# shop/needlr_generated.py\nMINE = 1\n"),
    right=_module(_GOOD_STAGE, "# shop/mine.py\nMINE = 1\n"),
)
STALE_OUTPUT = _rule(
    "NDL006",
    "`check` found a generated module stale or missing",
    "this generated module is {state}",
    "run `needlr-gen generate`, and commit what it writes",
    wrong=_module("# Declared since needlr-gen last ran.", _GOOD_STAGE),
    right=_module("# Declared, and then generated.", _GOOD_STAGE),
)

UNKNOWN_TARGET = _rule(
    "NDL101",
    "A target names no class",
    "no agent class is named {target!r}",
    "use the name of the class, or its full dotted path",
    wrong=_desk('handoffs_to("Biling")'),
    right=_GOOD_DESK,
)
AMBIGUOUS_TARGET = _rule(
    "NDL102",
    "A target names several classes",
    "{target!r} could be {candidates}",
    "use the full dotted path, or the class itself",
    wrong=_module(_agent("Triage", 'handoffs_to("Billing")'), _TWO_BILLINGS),
    right=_module(_agent("Triage", 'handoffs_to("shop.eu.Billing")'), _TWO_BILLINGS),
)
NOT_AN_AGENT = _rule(
    "NDL103",
    "A target is not an agent",
    "{target} is not an agent",
    "put @agent on that class; decorators are not inherited",
    wrong=_module("class Billing: ...\n", _agent("Triage", "handoffs_to(Billing)")),
    right=_module(_agent("Billing"), _agent("Triage", "handoffs_to(Billing)")),
)
FORWARD_REFERENCE = _rule(
    "NDL104",
    "A name is used before it is defined",
    "{name} {problem}",
    "define or import it above this class",
    wrong=_desk("handoffs_to(Billing)"),
    right=_GOOD_DESK,
)
SELF_HANDOFF = _rule(
    "NDL105",
    "An agent hands off to itself",
    "{agent} hands off to itself",
    "name another agent, or remove the handoff",
    wrong=_agent("Triage", 'handoffs_to("Triage")'),
    right=_GOOD_DESK,
)
REPEATED_HANDOFF = _rule(
    "NDL106",
    "The same handoff is declared twice",
    "{agent} hands off to {target} twice",
    "keep one, and join the reasons",
    wrong=_desk('handoffs_to("Billing", "Invoices")', 'handoffs_to("Billing", "Refunds")'),
    right=_desk('handoffs_to("Billing", "Invoices and refunds")'),
)
MISSING_AGENT = _rule(
    "NDL107",
    "A class has a topology or termination decorator, but no `@agent`",
    "{name} has a topology or termination decorator, but no @agent",
    "add @agent; decorators are not inherited",
    wrong=_GOOD_STAGE.removeprefix("@agent\n"),
    right=_GOOD_STAGE,
)
LONE_MEMBER = _rule(
    "NDL108",
    "A group chat has one member",
    "group chat {name!r} has only one member, {agent}",
    "add a second member, or check the spelling of the name",
    wrong=_chat('"review"', '"reveiw"'),
    right=_GOOD_CHAT,
)
REPEATED_MEMBER = _rule(
    "NDL109",
    "An agent joins the same group chat twice",
    "{agent} joins group chat {name!r} twice",
    "keep one; every member speaks again in each round",
    wrong=_module(_GOOD_CHAT, _agent("Editor", *['group_chat_member("review")'] * 2)),
    right=_module(_GOOD_CHAT, _agent("Editor", 'group_chat_member("review")')),
)
TIED_ORDER = _rule(
    "NDL110",
    "Two stages of a pipeline have the same order",
    "{agent} and {other} both have order {order} in pipeline {name!r}",
    "give each stage its own order; gaps are fine",
    wrong=_module(_GOOD_STAGE, _stage("Editor", order=1)),
    right=_module(_GOOD_STAGE, _stage("Editor", order=2)),
)
REPEATED_ID = _rule(
    "NDL111",
    "Two agents of a workflow have the same id",
    "{agent} and {other} both have the id {id!r} in {workflow}",
    "give one of them another `name`",
    wrong=_GOOD_CHAT.replace("@agent", '@agent(name="Critic")'),
    right=_GOOD_CHAT.replace("@agent", '@agent(name="Critic")', 1),
)
BLANK_NAME = _rule(
    "NDL112",
    "A name is blank",
    "the name of this {thing} is blank",
    "give it a name",
    wrong=_stage("Writer", " "),
    right=_GOOD_STAGE,
)
HELPER_COLLISION = _rule(
    "NDL113",
    "Two workflows of a package would get the same helper",
    "{name!r} and {other!r} would both be {helper}",
    "rename one of them",
    wrong=_module(_stage("Writer", "daily-news"), _stage("Editor", "daily_news")),
    right=_module(_stage("Writer", "daily-news"), _stage("Editor", "weekly-news")),
)
IMPOSSIBLE_HELPER = _rule(
    "NDL114",
    "No helper can be named after a workflow",
    "no helper can be named after {name!r}",
    "put a letter or a digit in the name; the generated function is named after it",
    wrong=_stage("Writer", "!!!"),
    right=_GOOD_STAGE,
)
UNKNOWN_WORKFLOW = _rule(
    "NDL115",
    "The factory is asked for a workflow that nothing declares",
    "{problem}",
    "declare it, or check the name and the factory's `packages`",
    wrong=_module(_GOOD_CHAT, 'factory.create_group_chat_workflow("reveiw")\n'),
    right=_module(_GOOD_CHAT, 'factory.create_group_chat_workflow("review")\n'),
)
BAD_CONDITION = _rule(
    "NDL116",
    "The factory cannot build a stop condition, or the condition can never match",
    "{condition} {problem}",
    "check the condition's arguments; `agent_id` must match an id exactly",
    wrong=_stopping_stage("workflow_run_termination_condition", '"DONE", "writer"'),
    right=_GOOD_STOP,
)
REPEATED_TOOL = _rule(
    "NDL117",
    "Two tools of an agent have the same name",
    "{agent} has two tools named {name!r}: {first} and {second}",
    "remove one, or rename it with @tool(name=...) or an MCP server's `tool_name_prefix`",
    wrong=_tool_user("pay, pay"),
    right=_tool_user("pay, refund"),
)
NOT_A_TOOL = _rule(
    "NDL118",
    "An agent lists something that is not a tool",
    "{agent} lists {item} where a tool belongs",
    "list the function itself, or a class whose methods have Agent Framework's @tool",
    wrong=_tool_user('"pay"'),
    right=_tool_user("pay"),
)
WRONG_TYPE = _rule(
    "NDL150",
    "The factory finds a type in a graph that cannot fit",
    "{node} {problem}",
    "give a parameter the type that its source returns, and return what pydantic can store",
    wrong=_COUNT + '@graph_node("words", after=count)\ndef report(n: list[int]) -> str: ...\n',
    right=_COUNT + '@graph_node("words", after=count)\ndef report(n: int) -> str: ...\n',
)
HIDDEN_NODE = _rule(
    "NDL151",
    "The factory cannot find a node under a name of its module",
    "{module}, line {line}: the node {node} of graph {name!r} cannot be found in the module",
    "give it its own module-level name; other decorators must return it, or use functools.wraps",
    wrong=_LOGGED.replace("    @wraps(function)\n", "").partition("\n\n")[2],
    right=_LOGGED,
)
DEFINED_AGAIN = _rule(
    "NDL152",
    "A notebook has defined a member again, but its old definition is still in use",
    "{name} was defined again, but {user} still has the old definition",
    "run the cells that use it again, and then make the factory again",
    wrong=_module(_agent("Billing"), _agent("Triage", "handoffs_to(Billing)"), _agent("Billing")),
    right=_module(_agent("Billing"), _agent("Triage", "handoffs_to(Billing)")),
)

UNREADABLE_ARGUMENT = _rule(
    "NDL201",
    "A name, target or order cannot be read without running the code",
    "cannot read {argument} of @{decorator} without running the code",
    "use a literal, a class, a module-level constant or a StrEnum member",
    wrong=_module("import os\n", _agent("Writer", 'sequence_member(os.getenv("DESK"), 1)')),
    right=_module('DESK = "news"\n', _agent("Writer", "sequence_member(DESK, 1)")),
)
UNFOLLOWABLE_USE = _rule(
    "NDL202",
    "A decorator is used where the scanner cannot follow it",
    "cannot follow this use of {decorator}: {problem}",
    "put the decorator on a module-level class, and write its arguments out",
    wrong=_module(_agent("Writer"), 'sequence_member("news", 1)(Writer)\n'),
    right=_GOOD_STAGE,
)
BAD_ARGUMENTS = _rule(
    "NDL203",
    "A decorator would reject its arguments",
    "@{decorator} {problem}",
    "compare the call with the decorator's signature",
    wrong=_agent("Writer", 'sequence_member("news")'),
    right=_GOOD_STAGE,
)

CASE_VARIANT = _rule(
    "NDL301",
    "Two names differ only in case",
    "{thing} {name!r} differs from {other!r} only in case",
    "names are case-sensitive; use the same spelling, or clearly different names",
    wrong=_module(_stage("PDFWriter"), _stage("PdfWriter", order=2)),
    right=_module(_stage("PdfWriter"), _stage("PdfChecker", order=2)),
    is_error=False,
)
IDLE_CONDITION = _rule(
    "NDL302",
    "An agent in no group chat has `@agent_termination_condition`",
    "{agent} is in no group chat, so this condition never applies",
    "use @workflow_run_termination_condition to stop handoffs, pipelines and graphs",
    wrong=_stopping_stage("agent_termination_condition", '"DONE"'),
    right=_GOOD_STOP,
    is_error=False,
)
UNUSED_AGENT = _rule(
    "NDL303",
    "An agent is in no workflow",
    "{agent} is in no workflow",
    "add it to one, or ignore NDL303 if it is meant for create_agent()",
    wrong=_agent("Writer"),
    right=_GOOD_STAGE,
    is_error=False,
)
GUESSED_LAYOUT = _rule(
    "NDL306",
    "A folder may be a source root or a namespace package",
    "{problem}",
    "list the packages in [tool.needlr] `paths`",
    wrong="# backend/app/__init__.py\n" + _GOOD_STAGE,
    right=_module(
        '# pyproject.toml\n[tool.needlr]\npaths = ["backend/app"]\n',
        "# backend/app/__init__.py\n" + _GOOD_STAGE,
    ),
    is_error=False,
)
MISSPELT_NAME = _rule(
    "NDL307",
    "A pipeline has one stage, and nearly the name of another pipeline",
    "pipeline {name!r} has only this stage, and its name is close to {other!r}",
    "correct the name, or ignore NDL307 if both pipelines are meant",
    wrong=_module(_GOOD_STAGE, _stage("Editor", "nwes", 2)),
    right=_module(_GOOD_STAGE, _stage("Editor", order=2)),
    is_error=False,
)

RULES = dict(sorted(RULES.items()))
