"""What the scanner reads of a graph, and where it points when it cannot."""

import json

import pytest

ROOTS = """\
@agent
@graph_node("g")
class A: ...
@graph_node("g")
async def b(message: str) -> None: ...
"""
# The first line after the prelude and the roots.
LINE = 7


def node(after):
    return f'@graph_node("g", after={after})\ndef last() -> str: ...\n'


def shown(project):
    result = project.gen("show", "--format=json")
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)["workflows"][0]


def edges(project):
    return [(each["source"], each["kind"], each["reason"]) for each in shown(project)["edges"]]


def mistakes(project):
    """The code of each error, and the source from its column to the end of its line."""
    return [
        (p["code"], project.read(p["path"]).splitlines()[p["line"] - 1][p["column"] - 1 :])
        for p in project.problems()
        if p["severity"] == "error" and p["code"] != "NDL006"
    ]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("", "[A, b]"),
        ("", "(A, b)"),
        ("BOTH = [A, b]", "BOTH"),
        ("BOTH: tuple = A, b\nALIAS = BOTH", "ALIAS"),
        ("FIRST = [A]", "[*FIRST, b]"),
        ("FIRST = [A]", "FIRST + [b]"),
        ("BOTH = []\nBOTH += [A]\nBOTH += [b]", "BOTH"),
        ("X = A\nBOTH = [X, b]\nX = None", "BOTH"),
    ],
)
def test_the_ways_to_list_sources(project, before, after):
    project.declare(f"{ROOTS}{before}\n{node(after)}")
    assert edges(project) == [("A", "always", None), ("b", "always", None)]


@pytest.mark.parametrize(
    ("edge", "kind", "label"),
    [
        ("edge_from(A).when(lambda text: 'x' in text)", "when", "'x' in text"),
        ("edge_from(source=A).when(order=1 + 1, test=str.isupper)", "when", "str.isupper"),
        ("edge_from(A).when(make('x', 2))", "when", "make('x', 2)"),
        ("edge_from(A).when(lambda t: (t  # why\n  and t))", "when", "t and t"),
        ("START.each(lambda t: t.split(), limit=cpus() * 2)", "each", "t.split()"),
    ],
)
def test_what_only_the_runtime_uses_may_be_any_expression(project, edge, kind, label):
    project.declare(f"{ROOTS}START = edge_from(A)\n{node(f'{edge}, timeout=slow() / 2')}")
    assert edges(project) == [("A", kind, label)]


def test_edges_and_defaults_come_through_modules_that_name_no_decorator(project):
    project.declare(ROOTS, "shop/roots.py").write(
        {
            "shop/kit.py": "from needlr_core import edge_from as start, output_of as get",
            "shop/lists.py": """
                from . import kit, roots
                AFTER = [kit.start(roots.A).when(len)]
                DRAFT = kit.get(roots.b)
            """,
        }
    )
    project.declare(
        "from shop.lists import *\n@graph_node('g', after=AFTER)\ndef last(x=DRAFT) -> str: ..."
    )
    assert mistakes(project) == [("NDL123", "x=DRAFT) -> str: ...")]
    project.edit("shop/lists.py", "roots.b", "roots.A")
    assert edges(project) == [("A", "when", "len")]


@pytest.mark.parametrize(
    ("entry", "code", "said"),
    [
        ("'A'", "NDL203", "not the string 'A'"),
        ("edge_from('A').otherwise()", "NDL203", "not the string 'A'"),
        ("edge_from(A)", "NDL203", "unfinished `edge_from(A)`"),
        ("edge_from(A).when()", "NDL203", "missing a required argument: 'test'"),
        ("edge_from(A).when(True)", "NDL203", "takes a function"),
        ("edge_from(A).when(len).each(len)", "NDL203", "both .when() and .each()"),
        ("edge_from(A).when(len, order=len([]))", "NDL201", "`order`"),
        ("edge_from(A).each(len, limit=0)", "NDL203", "at least 1 as limit"),
        ("A.when(len)", "NDL201", "begin the edge with edge_from"),
        ("[A]", "NDL203", "not a list"),
        ("None", "NDL203", "not None"),
        ("Later", "NDL104", "not defined until later"),
        ("last", "NDL104", "@loops_to"),
        ("sorted([A])", "NDL201", "cannot read `after`"),
        ("*map(len, [A])", "NDL201", "cannot read `after`"),
        ("plain", "NDL119", "plain"),
        ("edge_from(A).otherwise()", "NDL128", "A"),
        ("b", "NDL121", "b"),
    ],
)
def test_a_bad_entry_of_after_is_pointed_at(project, entry, code, said):
    project.declare(f"{ROOTS}def plain(): ...\n{node(f'[b, {entry}]')}class Later: ...")
    assert mistakes(project) == [(code, f"{entry.lstrip('*')}])")]
    assert said in project.gen("check").stderr


@pytest.mark.parametrize(
    ("parameter", "code"),
    [
        ("x=output_of('A')", "NDL203"),
        ("x=output_of(A, b)", "NDL203"),
        ("x=sent_back(A)", "NDL203"),
        ("x=outputs_of(Later)", "NDL104"),
        ("x=outputs_of(b)", "NDL123"),
        ("x=sent_back()", "NDL133"),
        ("x", "NDL135"),
    ],
)
def test_a_bad_parameter_is_pointed_at(project, parameter, code):
    source = node("A").replace("last()", f"last(first, {parameter})")
    project.declare(f"{ROOTS}{source}class Later: ...")
    assert mistakes(project) == [(code, f"{parameter}) -> str: ...")]


@pytest.mark.parametrize("first", ["summary", "parameter"])
def test_a_word_of_the_message_does_not_move_the_mark(project, first):
    project.declare(ROOTS + node("A").replace("last()", f"summary({first}, extra)"))
    assert mistakes(project) == [("NDL135", "extra) -> str: ...")]


@pytest.mark.parametrize(
    ("source", "code", "line"),
    [
        (node("A, join='any'"), "NDL203", 0),
        (node("A, optional=1"), "NDL203", 0),
        (node("A, answer=bool(1)"), "NDL201", 0),
        (node("A, sees=['A']"), "NDL203", 0),
        ("@loops_to('g', 'A', when=len, max_rounds=2)\n" + node("A"), "NDL203", 0),
        ("@loops_to('g', A, max_rounds=2)\n" + node("A"), "NDL203", 0),
        ("@loops_to('g', A, when=len, max_rounds=None)\n" + node("A"), "NDL203", 0),
        ("@subworkflow(graph='g', max_iterations=0)\nclass Inner: ...", "NDL203", 0),
        ("@graph_node\ndef last() -> str: ...", "NDL203", 0),
        ("@agent\n" + node("A"), "NDL202", 0),
        (node("A") + "def last(): ...", "NDL202", 0),
        ("def make():\n  @graph_node('g')\n  def inner() -> str: ...", "NDL202", 1),
        ("class Holder:\n  @graph_node('g')\n  def method(self) -> str: ...", "NDL202", 1),
        ("if A:\n  @graph_node('g')\n  def maybe() -> str: ...", "NDL202", 1),
        ("LIST = [A]\nLIST.append(b)\n" + node("LIST"), "NDL201", 2),
        ("LIST = [A]\nLIST[0] = b\n" + node("LIST"), "NDL201", 2),
        ("LIST = [A]\nif A:\n  LIST = [b]\n" + node("LIST"), "NDL201", 3),
        ("L = [A]\n" + "L = [*L, *L]\n" * 40 + node("L"), "NDL201", 41),
    ],
    ids=range(18),
)
def test_what_cannot_be_read_gets_one_error_at_its_line(project, source, code, line):
    errors = project.declare(ROOTS + source).errors()
    assert errors == [(code, "shop/agents.py", LINE + line)]


def test_a_node_that_cannot_be_read_causes_no_errors_in_the_nodes_after_it(project):
    project.declare(ROOTS.replace('"g"', '"g", join=how()', 1) + node("A"))
    assert project.errors() == [("NDL201", "shop/agents.py", 3)]


def test_modules_that_need_each_others_nodes_are_reported(project):
    for own, other in ("ab", "ba"):
        source = f"from .{other} import {other}\n{node(other).replace('last', own)}"
        project.declare(source, f"shop/{own}.py")
    assert {code for code, _, _ in project.errors()} == {"NDL104"}


def test_a_default_of_the_users_own_need_not_be_readable(project):
    source = node("A").replace("last()", "last(a=_compiled.SIZE, b=_compiled.make())")
    project.write({"shop/__init__.py": ""}).declare(f"from . import _compiled\n{ROOTS}{source}")
    project.generate()


def test_the_wiring_functions_may_be_used_anywhere(project):
    project.declare(f"{ROOTS}def build(x=output_of(A)):\n  return edge_from(A), sent_back()")
    project.generate()


@pytest.mark.parametrize(
    ("bases", "output"),
    [
        ("Returns[kit.Plan]", "Plan"),
        ("Mixin, kit.Gives[kit.Page[kit.Plan]]", "Page[Plan]"),
        ("kit.Planning", "Plan"),
        ("kit.ALIAS", "Plan"),
        ("kit.Generic[kit.Plan]", "Plan"),
        ("Mixin", "str"),
        ("vendor.Base", None),
    ],
)
def test_returns_is_found_among_the_bases(project, bases, output):
    kit = """
        from needlr_core import Returns as Gives
        class Plan: ...
        class Page: ...
        class Planning(Gives[Plan]): ...
        T = TypeVar("T")
        class Generic(Gives[T]): ...
        ALIAS = Gives[Plan]
    """
    project.write({"shop/kit.py": kit}).declare(
        "import vendor\nfrom . import kit\nclass Mixin: ...\n"
        f"@agent\n@graph_node('g')\nclass A({bases}): ..."
    )
    assert shown(project)["agents"][0]["output"] == output


def test_editing_a_predicate_or_a_limit_makes_nothing_stale(project):
    project.declare(ROOTS + node("edge_from(A).when(lambda text: text), timeout=1")).generate()
    project.edit("shop/agents.py", "lambda text: text), timeout=1", "str.isupper), timeout=2")
    assert project.gen("check").exit_code == 0
    project.edit("shop/agents.py", "def last", "def final")
    assert project.gen("check").exit_code == 1


@pytest.mark.parametrize(
    ("arguments", "code"), [("after=Later", "NDL104"), ("jion='all'", "NDL203")]
)
def test_a_node_that_cannot_be_read_is_not_also_called_unused(project, arguments, code):
    project.declare(
        f'@agent\n@graph_node("g", {arguments})\nclass A: ...\n'
        '@agent\n@graph_node("g")\nclass Later: ...\n'
    )
    assert [problem["code"] for problem in project.problems()] == [code]


def test_only_a_function_can_be_repeatable(project):
    project.declare("@agent\n@graph_node('g', repeatable=True)\nclass Payer: ...")
    checked = project.gen("generate")
    assert "NDL305 warning: `repeatable` has nothing to apply to" in checked.output
