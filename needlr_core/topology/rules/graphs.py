"""The rules about graphs."""

from .examples import COUNT, module
from .rule import NAME, Rule

# The functions and constants from here to the first rule build the examples.


def _node(arguments: str) -> str:
    return f'@graph_node("news", {arguments})\n' if arguments else '@graph_node("news")\n'


def _agent(name: str, arguments: str = "", below: str = "") -> str:
    return f"@agent\n{_node(arguments)}{below}class {name}: ...\n"


def _function(signature: str, arguments: str = "") -> str:
    return f"{_node(arguments)}def {signature}: ...\n"


def _loop(head: str = "Writer", text: str = "REDO", graph: str = "news") -> str:
    return f'@loops_to("{graph}", {head}, when=lambda text: "{text}" in text, max_rounds=3)\n'


def _when(source: str, text: str, order: int | None = None) -> str:
    last = "" if order is None else f", order={order}"
    return f'edge_from({source}).when(lambda text: "{text}" in text{last})'


def _first_route(order: int) -> str:
    return module(
        _agent("Writer", 'route="first"'),
        _agent("Lawyer", f"after={_when('Writer', 'LAW', 1)}, answer=True"),
        _agent("Editor", f"after={_when('Writer', 'TYPO', order)}, answer=True"),
    )


def _review(head: str) -> str:
    return module(
        _agent("Planner"),
        _agent("Writer", "after=Planner"),
        _agent("Critic", "after=[Planner, Writer]", _loop(head)),
    )


_WRITER = _agent("Writer")
_EDITOR = _agent("Editor", "after=Writer")
_CHAIN = module(_WRITER, _EDITOR)
_LOOP = module(_WRITER, _agent("Critic", "after=Writer", _loop()))
_LAWYER = module(_WRITER, _agent("Lawyer", f"after={_when('Writer', 'LAW')}"))
_EACH_LINE = "edge_from(Writer).each(str.splitlines)"
_MAP = module(_WRITER, _agent("Checker", f"after={_EACH_LINE}"))
_PUBLISH = module(_WRITER, _function("publish(draft: str) -> str", "after=Writer"))
_DRAFT = _function("draft(notes: list[str] = sent_back()) -> str")

NOT_IN_GRAPH = Rule(
    "NDL119",
    "An edge or a loop names something that is not in the graph",
    "{source} is not a node of graph {name!r}",
    "give it @graph_node for this graph, or check the spelling of the graph's name",
    wrong=_CHAIN.replace('"news"', '"nwes"', 1),
    right=_CHAIN,
    about=("after", "head"),
)
REPEATED_NODE = Rule(
    "NDL120",
    "A node is declared twice in one graph",
    "{node} is a node of graph {name!r} twice",
    "keep one @graph_node, and list all the edges in its `after`",
    wrong=module(_WRITER, _agent("Editor", "after=Writer", _node("after=Writer"))),
    right=_CHAIN,
)
REPEATED_EDGE = Rule(
    "NDL121",
    "A node has two edges from one source",
    "{node} has two edges from {source}",
    "keep one; join two conditions with `or`",
    wrong=module(_WRITER, _agent("Editor", "after=[Writer, Writer]")),
    right=_CHAIN,
)
CYCLE = Rule(
    "NDL122",
    "The `after` edges of a graph form a cycle",
    "these nodes would wait for each other: {cycle}",
    "use @loops_to for the edge that goes back",
    wrong=module(
        "@agent\nclass Writer: ...\n", _EDITOR, 'graph_node("news", after=Editor)(Writer)\n'
    ),
    right=module(_WRITER, _agent("Editor", "after=Writer", _loop())),
)
NOT_UPSTREAM = Rule(
    "NDL123",
    "`output_of`, `outputs_of`, `sees` or `@loops_to` names a node that is not upstream",
    "{where} names {source}, which is not upstream of {node} in graph {name!r}",
    "name a node from which `after` edges lead to this one, or add such an edge",
    wrong=module(_WRITER, _function("publish(draft: str = output_of(Writer)) -> str")),
    right=module(
        _WRITER, _function("publish(draft: str = output_of(Writer)) -> str", "after=Writer")
    ),
    about=("sees", "head"),
)
UNSURE_OUTPUT = Rule(
    "NDL124",
    "`output_of` names a node that may have no output",
    "{node} can start when {source} has no output",
    "use outputs_of, whose list may be empty; the node may be skipped, be optional or lose a race",
    wrong=module(
        _LAWYER,
        _function("publish(advice: str = output_of(Lawyer)) -> str", "after=[Writer, Lawyer]"),
    ),
    right=module(
        _LAWYER,
        _function(
            "publish(advice: list[str] = outputs_of(Lawyer)) -> str", "after=[Writer, Lawyer]"
        ),
    ),
)
OUTPUT_OF_MAP = Rule(
    "NDL125",
    "`output_of` names a mapped node",
    "{source} is mapped, so it has one output for each item",
    "use outputs_of, which gives them all",
    wrong=module(
        _MAP, _function("report(check: str = output_of(Checker)) -> str", "after=Checker")
    ),
    right=module(
        _MAP, _function("report(checks: list[str] = outputs_of(Checker)) -> str", "after=Checker")
    ),
)
MAP_WITH_OTHER_EDGES = Rule(
    "NDL126",
    "A mapped node has other edges",
    "{node} has an `each` edge, which must be its only edge",
    "join the other edges in a node before this one, or show an agent more with `sees`",
    wrong=module(_agent("Planner"), _WRITER, _agent("Checker", f"after=[Planner, {_EACH_LINE}]")),
    right=module(
        _agent("Planner"),
        _agent("Writer", "after=Planner"),
        _agent("Checker", f"after={_EACH_LINE}, sees=[Planner]"),
    ),
    about=("after",),
)
CONDITION_ON_MAP = Rule(
    "NDL127",
    "An edge that leaves a mapped node is not plain",
    "{source} is mapped, so it has no single output for {what}",
    "gather its outputs in a node after it, and use that node's output",
    wrong=module(_MAP, _agent("Editor", f"after={_when('Checker', 'WRONG')}")),
    right=module(
        _MAP,
        _function("report(checks: list[str]) -> str", "after=Checker"),
        _agent("Editor", f"after={_when('report', 'WRONG')}"),
    ),
)
LONE_OTHERWISE = Rule(
    "NDL128",
    "An `otherwise` edge has no `when` edge beside it",
    "no `when` edge leaves {source}, so `otherwise` is always taken",
    "add a `when` edge, or use a plain edge; only a node with @loops_to and no plain edge may have "
    "`otherwise` alone",
    wrong=module(_WRITER, _agent("Editor", "after=edge_from(Writer).otherwise()")),
    right=module(_LAWYER, _agent("Editor", "after=[Lawyer, edge_from(Writer).otherwise()]")),
)
TIED_EDGES = Rule(
    "NDL129",
    'Two `when` edges of a node with `route="first"` have the same order',
    "the edges from {source} to {node} and to {other} both have order {order}",
    "give each `when` its own `order`; the lowest is tried first",
    wrong=_first_route(1),
    right=_first_route(2),
)
LOOP_WITHOUT_NODE = Rule(
    "NDL130",
    "`@loops_to` is on something that is not in that graph",
    "{node} has @loops_to for graph {name!r}, but no @graph_node for it",
    "add @graph_node, or check the spelling of the graph's name",
    wrong=module(_WRITER, _agent("Critic", "after=Writer", _loop(graph="nwes"))),
    right=_LOOP,
    about=NAME,
)
REPEATED_LOOP = Rule(
    "NDL131",
    "A node loops to the same head twice",
    "{node} loops to {head} twice",
    "keep one; join the two conditions with `or`",
    wrong=module(_WRITER, _agent("Critic", "after=Writer", _loop() + _loop(text="AGAIN"))),
    right=_LOOP,
)
BYPASSED_HEAD = Rule(
    "NDL132",
    "The head of a loop can be bypassed",
    "{node} loops to {head}, but a path to {node} does not pass through {head}",
    "loop to an earlier node, or replace the edge that bypasses the head with `sees` or output_of",
    wrong=_review("Writer"),
    right=_review("Writer").replace("after=[Planner, Writer]", "after=Writer, sees=[Planner]"),
    about=("head",),
)
NOT_A_HEAD = Rule(
    "NDL133",
    "`sent_back` is in a function that is not the head of a loop",
    "{parameter} is sent_back(), but no loop of graph {name!r} goes back to {node}",
    "remove the parameter, or name this function in a @loops_to",
    wrong=module(_DRAFT, _agent("Critic", "after=draft")),
    right=module(_DRAFT, _agent("Critic", "after=draft", _loop("draft"))),
)
NO_RETURN_TYPE = Rule(
    "NDL134",
    "A function node has no return type",
    "{node} has no return type",
    "add one, even `-> None`; the output is checked and stored by its type",
    wrong=_PUBLISH.replace(" -> str", ""),
    right=_PUBLISH,
)
UNFILLED_PARAMETER = Rule(
    "NDL135",
    "Nothing fills a parameter of a function node",
    "nothing fills the parameter {parameter} of {node}",
    "only the first parameter gets the edges' outputs; give this one a default such as "
    "output_of(...), or make it keyword-only to fill it from `function_invocation_kwargs`",
    wrong=_PUBLISH.replace("draft: str", "draft: str, user: str"),
    right=_PUBLISH.replace("draft: str", "draft: str, *, user: str"),
)
WRONG_TYPE = Rule(
    "NDL150",
    "The factory finds a type in a graph that cannot fit",
    "{node} {problem}",
    "give a parameter the type that its source returns, and return what pydantic can store",
    wrong=COUNT + '@graph_node("words", after=count)\ndef report(n: list[int]) -> str: ...\n',
    right=COUNT + '@graph_node("words", after=count)\ndef report(n: int) -> str: ...\n',
)

SEVERAL_ENDS = Rule(
    "NDL304",
    "A graph's answer joins the outputs of several end nodes",
    "the end nodes {other} and {node} of graph {name!r} can both run, so their text is joined",
    "put answer=True on each node whose output belongs in the answer, or join them in one node",
    wrong=module(_CHAIN, _agent("Lawyer", "after=Writer")),
    right=module(
        _WRITER, _agent("Editor", "after=Writer, answer=True"), _agent("Lawyer", "after=Writer")
    ),
    is_error=False,
)
IDLE_ARGUMENT = Rule(
    "NDL305",
    "An argument of `@graph_node` has nothing to apply to",
    "`{argument}` has nothing to apply to: {reason}",
    "put `route` on the source of the `when` edges, `sees` and `previous_only` on an agent, "
    "and `repeatable` on a function",
    wrong=module(_WRITER, _agent("Lawyer", f'after={_when("Writer", "LAW")}, route="first"')),
    right=_LAWYER.replace('"news")', '"news", route="first")', 1),
    is_error=False,
)
