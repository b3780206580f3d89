"""The message, the answer and the request data that each generated helper carries."""

import json
import sys
from textwrap import dedent

import pytest

from tests.support.generated_types import types_of
from tests.support.projects import REPOSITORY

MODELS = """
from typing import Generic, TypeVar
from pydantic import BaseModel

T = TypeVar("T")
class Brief(BaseModel): ...
class Report(BaseModel, frozen=True): ...
class Page(BaseModel, Generic[T]): ...
"""
IMPORTS = """\
import datetime, enum, typing as t
from typing import TYPE_CHECKING, Annotated, Callable, Generic, Literal, NewType, Optional
from typing import TypeAlias
from agent_framework import FunctionInvocationContext, Message, tool
from .models import Brief, Page, Report, T
"""


def generated(project, source):
    project.write({"shop/__init__.py": "", "shop/models.py": MODELS})
    project.declare(IMPORTS + dedent(source)).generate()
    return project


def node(signature, name="step", arguments=""):
    return f"@graph_node('g', {arguments})\ndef {name}{signature}: ...\n"


@pytest.mark.parametrize(
    ("before", "written", "expected"),
    [
        ("", "'list[Report] | None'", "list[Report] | None"),
        ("", "Optional[t.Dict[str, 'Report']]", "dict[str, Report] | None"),
        ("", "Annotated[datetime.date, 'A day.']", "date"),
        ("", "tuple[int, ...]", "tuple[int, ...]"),
        ("", "Callable[[int], Report]", "Callable[[int], Report]"),
        ("", "Literal['Report', -1, True, 'a\"]']", "Literal['Report', -1, True, 'a\"]']"),
        ("class Size(enum.Enum): BIG = 1", "Literal[Size.BIG]", "Literal[Size.BIG]"),
        ("Id = NewType('Id', str)", "Id", "Id"),
        (
            "Pair = tuple[T, T] | None",
            "Pair[Page[Brief]]",
            "tuple[Page[Brief], Page[Brief]] | None",
        ),
        ("Many = list[T]", "Many", "list[Any]"),
        ("Many: TypeAlias = 'list[Later]'\nclass Later: ...", "Many", "list[Later]"),
        ("type Swapped[A, B] = dict[B, A]", "Swapped[int, str]", "dict[str, int]"),
        ("type Tree = list[Tree] | int", "Tree", "int | list[Any]"),
        ("if TYPE_CHECKING:\n from .models import Report as Hidden", "'Hidden'", "Report"),
        ("class list: ...", "list", "list_2"),
        ("", "Missing", "Any"),
        ("", "list[make()]", "list[Any]"),
        ("", "Report | Missing", "Any"),
        ("", "Literal[unknown]", "Any"),
        ("", "datetime", "Any"),
        ("", "'not a type'", "Any"),
        ("Out = Report\nif flag:\n Out = Brief", "Out", "Any"),
        ("class Out: ...\nOld = Out\nclass Out: ...", "Old", "Any"),
        ("class Outer:\n class Inner: ...", "Outer.Inner", "Any"),
        ("U = unread()\nBoth = dict[U, T]", "Both[int, str]", "Any"),
    ],
)
def test_an_annotation(project, before, written, expected):
    generated(project, f"{before}\n{node(f'() -> {written}')}")
    assert types_of(project, "g_graph").answer == expected


def test_a_type_that_doubles_at_each_alias_is_any(project):
    aliases = "".join(f"A{n + 1} = tuple[A{n}, A{n}]\n" for n in range(60))
    generated(project, f"A0 = int\n{aliases}{node('() -> A60')}")
    assert types_of(project, "g_graph").answer == "Any"


def test_a_type_is_imported_from_where_it_is_defined(project):
    project.write({"shop/api/__init__.py": "from ..models import Report as Result"})
    generated(project, "from shop import api\n" + node("() -> api.Result"))
    assert "    from .models import Report\n" in project.read()


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (node("(brief: Brief) -> str"), "Brief"),
        ("class Own(Page[T]): ...\n" + node("(x: Own[int]) -> str"), "Own[int]"),
        (node("(x: Brief) -> str") + node("(x: str) -> str", "other"), "Brief"),
        (node("(x: Brief) -> str") + node("(x: Report) -> str", "other"), "MessageInput"),
        (node("(x: list[Message]) -> str"), "MessageInput"),
        (node("(x) -> Brief") + node("(x: Brief) -> str", "then", "after=step"), "MessageInput"),
        (
            node("(x: Brief) -> str")
            + "@human(is_user=True)\n@graph_node('g', after=step)\nclass You: ...",
            "MessageInput",
        ),
        ("from elsewhere import Form\n" + node("(x: Form) -> str"), "Any"),
    ],
)
def test_the_message(project, source, expected):
    assert types_of(generated(project, source), "g_graph").message == expected


TEAM = """
class Paged(Returns[Page[T]]): ...

@agent
@delegates_to("Helper")
@handoffs_to("Second")
@group_chat_member("talk")
@sequence_member("line", 2)
class First(Paged[Report]): ...

@agent
@handoffs_to("You")
@sequence_member("line", 1)
class Second: ...

@human(is_user=True)
@group_chat_member("talk")
class You: ...

@agent
class Helper(Returns[Brief]): ...

@graph_node("g")
def draft() -> Brief: ...
@graph_node("g", after=draft)
def count(brief: Brief) -> int: ...
@graph_node("g", after=draft)
def write(brief: Brief) -> Report: ...
@graph_node("g", after=write)
def save(report: Report) -> None: ...
"""


def test_the_answer_comes_from_public_turns_alone(project):
    generated(project, TEAM)
    expected = {
        "first_handoff": "Page[Report] | str",
        "second_handoff": "str",
        "first_delegation": "Page[Report]",
        "talk_group_chat": "Page[Report]",
        "line_sequential": "Page[Report]",
        "g_graph": "Report | int",
    }
    assert {helper: types_of(project, helper).answer for helper in expected} == expected
    generated(project, TEAM.replace('("g")', '("g", answer=True)'))
    assert types_of(project, "g_graph").answer == "Brief"


def test_a_base_from_elsewhere_may_have_any_output(project):
    source = "from elsewhere import Base\n@agent\n@sequence_member('p', 1)\nclass A(Base): ..."
    assert types_of(generated(project, source), "p_sequential").answer == "Any"


def test_a_member_in_another_package_may_give_and_take_anything(project):
    member = "def look(user: str = from_request()): ...\n"
    member += "@agent(tools=[look])\n@group_chat_member('review')\nclass {}: ..."
    project.declare(member.format("B"), "audit/agents.py")
    generated(project, member.format("A"))
    assert types_of(project, "review_group_chat") == ("MessageInput", "Any", None)


def test_request_data_is_found_at_any_depth(project):
    source = """
    def plain(query: str, user: str = from_request(), *, limit: int = 3): ...
    @tool(name="other")
    def marked(day: datetime.date = from_request(default=None), trip: Brief = shared_state()): ...
    class Base:
        @tool
        def kept(self, tenant: int = from_request(), hidden: "Page" = from_request()): ...
        class Page: ...
        @tool
        def replaced(self, old: int = from_request()): ...
    class Tools(Base):
        also = marked
        def replaced(self, never: int = from_request()): ...
    def brief(*, language: str = "en", own: Brief = shared_state()): ...
    def unused(elsewhere: str = from_request()): ...
    SHARED = [tool(plain)]

    @graph_node("inner")
    def step(text: str, *, report: Report, size: int = from_request(default=1)) -> str: ...
    @subworkflow(graph="inner")
    class Inner: ...
    @agent(tools=[unused])
    class Unreached: ...
    @agent(tools=Tools, instructions=brief)
    @delegates_to(Inner)
    @handoffs_to(Unreached)
    class Middle: ...
    @agent(tools=[*SHARED] + [])
    @delegates_to(Middle)
    class Top: ...
    """
    assert types_of(generated(project, source), "top_delegation").data == {
        "hidden": "Any",
        "report": "Report",
        "tenant": "int",
        "user": "str",
        "day": "NotRequired[date]",
        "language": "NotRequired[str]",
        "size": "NotRequired[int]",
    }


@pytest.mark.parametrize(
    "other",
    [
        "def other(context: Optional[FunctionInvocationContext] = None): ...",
        "other = make_tool()",
        "other = [look]\nother.append(more)",
        "from elsewhere import other",
        "from audit.tools import other",
        "@wrapped\ndef other(): ...",
        "from elsewhere import Base\nclass other(Base):\n @tool\n def go(self): ...",
    ],
)
def test_a_tool_that_may_read_other_keys_allows_any_data(project, other):
    project.write({"audit/tools.py": "def other(): ..."})
    source = f"def look(user: str = from_request()): ...\n{other}\n"
    source += "@agent(tools=[look, other])\n@sequence_member('p', 1)\nclass A: ..."
    assert types_of(generated(project, source), "p_sequential").data is None


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (": str", ": str = ''", "str"),
        (": str | None = None", ": Optional[str] = None", "NotRequired[str | None]"),
        (": str | None = None", ": str", "str"),
        ("", ": int", "int"),
        (": str", ": int", "Any"),
    ],
)
def test_a_key_with_two_types_gets_the_one_that_fits_both(project, first, second, expected):
    source = node(f"(*, user{first}) -> str") + node(f"(*, user{second}) -> str", "other")
    assert types_of(generated(project, source), "g_graph").data == {"user": expected}


@pytest.mark.parametrize(
    ("old", "new"),
    [("In = Brief", "In = Report"), ("Out = Report", "Out = int"), ("User = str", "User = int")],
)
def test_check_notices_a_changed_type_with_a_warm_cache(project, old, new):
    aliases = "from .models import *\nIn = Brief\nOut = Report\nUser = str\n"
    project.write({"shop/aliases.py": aliases})
    generated(project, "from .aliases import *\n" + node("(x: In, *, user: User) -> Out"))
    assert project.gen("check").exit_code == 0
    project.edit("shop/aliases.py", old, new)
    assert project.gen("check").exit_code == 1


def test_instructions_are_followed_to_a_function_but_not_into_a_file_of_prompts(project):
    project.write({"shop/texts.py": "TEXT = (", "shop/briefs.py": "def brief(*, user: int): ..."})
    stage = "@agent(instructions={1})\n@sequence_member('p', {0})\nclass A{0}: ...\n"
    stages = stage.format(1, "texts.TEXT") + stage.format(2, "briefs.brief")
    generated(project, f"from . import briefs, texts\n{stages}")
    assert types_of(project, "p_sequential").data == {"user": "int"}


def test_a_broken_file_of_types_is_reported(project):
    generated(project, node("() -> Report")).write({"shop/models.py": "class Report(:"})
    assert [(code, path) for code, path, _ in project.errors()] == [("NDL001", "shop/models.py")]


@pytest.mark.parametrize(
    ("written", "is_relaxed"),
    [
        *((written, False) for written in ("Page[Report]", "list[datetime.date] | None", "int")),
        *((written, True) for written in ("Page", "list[dict]", "_Own", "vendor.Form")),
    ],
)
def test_checks_are_turned_off_only_for_a_type_that_may_fail_them(project, written, is_relaxed):
    generated(project, "import vendor\nclass _Own: ...\n" + node(f"(*, key: {written}) -> str"))
    assert ("# mypy:" in project.read(), "# pyright:" in project.read()) == (is_relaxed,) * 2


CLASHES = [
    *("Any", "Mapping", "Callable", "Unpack", "TypedDict", "NotRequired", "TYPE_CHECKING"),
    *("DeclaredWorkflow", "MessageInput", "WorkflowFactory", "WorkflowOptions", "annotations"),
    *("Step1GraphData", "create_step1_graph_workflow", "_PACKAGE", "_import_1", "NEEDLR_INDEX"),
    *("object", "dict", "factory", "_Private", "__Mangled", "Report"),
]
AWKWARD = """
from datetime import date
from typing import Literal
from needlr_core import graph_node
from . import models, typing as own

@graph_node("step1")
def one(brief: own.Report, *, {keys}) -> models.Report: ...
@graph_node("step 1")
def two(*, date: date, __secret: int, mode: Literal['"', "b"] = "b", {wide}: int = 0) -> dict: ...
@graph_node("2024 report")
def _three(*, str: str, items: models.Page) -> own._Private: ...
@graph_node("Workflow 2024 report")
def four(*, NotRequired: int = 0, keys: int = 0) -> own.Any: ...
@graph_node("審査")
def five(*, _user: int, keys: int = 0) -> int: ...
"""
USE = """
from datetime import date
from typing import assert_type
from needlr_core import DeclaredWorkflow, WorkflowFactory
from shop import models, needlr_generated as made, typing as own

def use(factory: WorkflowFactory, data: made.Step1GraphData) -> None:
    workflow = made.create_step1_graph_workflow(factory)
    assert_type(workflow, DeclaredWorkflow[own.Report, models.Report, made.Step1GraphData])
{checks}
good: made.Step_1GraphData = {{"date": date.today(), "__secret": 1, "mode": '"', "class": 1}}
bad: made.Step_1GraphData = {{"date": "today", "__secret": 1}}  # wrong
"""


def test_type_checkers_accept_the_module_whatever_the_names_are(project):
    keys = ", ".join(f"k{n}: own.{name}" for n, name in enumerate(CLASHES))
    checks = [f"    assert_type(data['k{n}'], own.{name})" for n, name in enumerate(CLASHES)]
    wide = "".join(chr(ord(letter) + 0xFEE0) for letter in "class")
    use = USE.format(checks="\n".join(checks))
    own = "".join(f"class {name}(BaseModel): ...\n" for name in CLASHES)
    project.write(
        {
            "shop/__init__.py": "",
            "shop/models.py": MODELS,
            "shop/typing.py": f"from pydantic import BaseModel\n{own}",
            "shop/agents.py": AWKWARD.format(keys=keys, wide=wide),
            "use.py": f"# pyright: reportPrivateUsage=false{use}",
            "emptied.py": "from needlr_core import agent\n@agent\nclass A: ...",
        }
    ).generate()
    project.write({"emptied.py": ""}).generate()
    assert project.python("-c", "import shop.needlr_generated").returncode == 0
    expected = {("use.py", len(use.splitlines()))}
    found = project.type_errors()
    assert {error for error in found if error[0] != "shop/agents.py"} == expected

    checked = ["use.py", "shop/needlr_generated.py", "emptied_needlr_generated.py"]
    settings = {"include": checked, "typeCheckingMode": "strict", "extraPaths": [str(REPOSITORY)]}
    project.write({"pyrightconfig.json": json.dumps(settings)})
    done = project.python("-m", "pyright", "--outputjson", "--pythonpath", sys.executable)
    reported = json.loads(done.stdout)["generalDiagnostics"]
    places = {(found["file"], found["range"]["start"]["line"] + 1) for found in reported}
    assert places == {(str(project.root / path), line) for path, line in expected}, reported


def test_the_module_imports_none_of_the_types_at_run_time(project):
    generated(project, node("(x: Brief, *, day: datetime.date) -> Report"))
    script = (
        "import sys, typing, __future__; before = set(sys.modules)\n"
        "from shop.needlr_generated import GGraphData\n"
        "class More(GGraphData): extra: int\n"
        "print(sorted(set(sys.modules) - before), list(More.__annotations__))"
    )
    printed = project.python("-c", script).stdout
    assert printed == "['shop', 'shop.needlr_generated'] ['day', 'extra']\n"
