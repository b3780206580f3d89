"""The rules about one agent: its role, name, tools and stop conditions."""

from .examples import (
    ASKS,
    GOOD_CHAT,
    GOOD_STAGE,
    agent_class,
    module,
    office,
    stage,
)
from .rule import NAME, Rule


def _stopping_stage(decorator: str, arguments: str) -> str:
    condition = f"{decorator}(KeywordTerminationCondition, {arguments})"
    return agent_class("Writer", 'sequence_member("news", 1)', condition)


def _tool_user(tools: str) -> str:
    functions = "def pay() -> str: ...\ndef refund() -> str: ...\n"
    return module(functions, stage("Clerk").replace("@agent", f"@agent(tools=[{tools}])"))


_GOOD_STOP = _stopping_stage("workflow_run_termination_condition", '"DONE"')

MISSING_AGENT = Rule(
    "NDL107",
    "A class has a topology or termination decorator, but no `@agent`",
    "{name} has a topology or termination decorator, but no @agent",
    "add @agent; decorators are not inherited",
    wrong=GOOD_STAGE.removeprefix("@agent\n"),
    right=GOOD_STAGE,
)
REPEATED_ID = Rule(
    "NDL111",
    "Two agents of a workflow have the same id",
    "{agent} and {other} both have the id {id!r} in {workflow}",
    "give one of them another `name`",
    wrong=GOOD_CHAT.replace("@agent", '@agent(name="Critic")'),
    right=GOOD_CHAT.replace("@agent", '@agent(name="Critic")', 1),
    about=NAME,
)
BLANK_NAME = Rule(
    "NDL112",
    "A name is blank",
    "the name of this {thing} is blank",
    "give it a name",
    wrong=stage("Writer", " "),
    right=GOOD_STAGE,
    about=NAME,
)
BAD_CONDITION = Rule(
    "NDL116",
    "The factory cannot build a stop condition, or the condition can never match",
    "{condition} {problem}",
    "check the condition's arguments; `agent_id` must match an id exactly",
    wrong=_stopping_stage("workflow_run_termination_condition", '"DONE", "writer"'),
    right=_GOOD_STOP,
)
REPEATED_TOOL = Rule(
    "NDL117",
    "Two tools of an agent have the same name",
    "{agent} has two tools named {name!r}: {first} and {second}",
    "remove one, or rename it with @tool(name=...) or an MCP server's `tool_name_prefix`",
    wrong=_tool_user("pay, pay"),
    right=_tool_user("pay, refund"),
)
NOT_A_TOOL = Rule(
    "NDL118",
    "An agent lists something that is not a tool",
    "{agent} lists {item} where a tool belongs",
    "list the function itself, or a class whose methods have Agent Framework's @tool",
    wrong=_tool_user('"pay"'),
    right=_tool_user("pay"),
)
TWO_ROLES = Rule(
    "NDL138",
    "A class has more than one of `@agent`, `@human` and `@subworkflow`",
    "{name} has more than one of @agent, @human and @subworkflow",
    "keep one; @human and @subworkflow are used in place of @agent",
    wrong=office(ASKS, expert=("agent", "human")),
    right=office(ASKS, expert=("human",)),
)
NO_MODEL = Rule(
    "NDL139",
    "A person or a subworkflow hands off, delegates or moderates",
    "{name} is {role}, so it cannot {action}",
    "only a model can make that choice; move the decorator to a class with @agent",
    wrong=office(expert=("human", 'handoffs_to("Lead")')),
    right=office("handoffs_to(Expert)", expert=("human",)),
)
CASE_VARIANT = Rule(
    "NDL301",
    "Two names differ only in case",
    "{thing} {name!r} differs from {other!r} only in case",
    "names are case-sensitive; use the same spelling, or clearly different names",
    wrong=module(stage("PDFWriter"), stage("PdfWriter", order=2)),
    right=module(stage("PdfWriter"), stage("PdfChecker", order=2)),
    is_error=False,
    about=NAME,
)
IDLE_CONDITION = Rule(
    "NDL302",
    "An agent in no group chat has `@agent_termination_condition`",
    "{agent} is in no group chat, so this condition never applies",
    "use @workflow_run_termination_condition to stop handoffs, pipelines and graphs",
    wrong=_stopping_stage("agent_termination_condition", '"DONE"'),
    right=_GOOD_STOP,
    is_error=False,
)
UNUSED_AGENT = Rule(
    "NDL303",
    "An agent is in no workflow",
    "{agent} is in no workflow",
    "add it to one, or ignore NDL303 if it is meant for create_agent()",
    wrong=agent_class("Writer"),
    right=GOOD_STAGE,
    is_error=False,
)
