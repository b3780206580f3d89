"""Both readers check the lambdas of edges and loops, and agree."""

import pytest

from needlr_core import TopologyError, WorkflowFactory
from needlr_core.testing import ScriptedChatClient

TYPES = """
from dataclasses import dataclass
from typing import Annotated, Any, Generic, TypeVar
from pydantic import BaseModel, ConfigDict, RootModel

T = TypeVar("T")

class Base(BaseModel):
    inherited: int = 0

class Plan(Base):
    model_config = ConfigDict(frozen=True, extra="forbid")
    risky: bool
    tasks: list[str]

    @property
    def is_big(self): ...
    def score(self): ...

class Other(BaseModel):
    other: int

class Box(BaseModel, Generic[T]):
    item: T

class Loose(BaseModel):
    model_config = ConfigDict(extra="allow")

class LooseChild(Loose): ...
class Keyword(BaseModel, extra="allow"): ...

class Lazy(BaseModel):
    def __getattr__(self, name): ...

class Odd(type("Made", (Other,), {"__module__": __name__})): ...

@dataclass
class Point:
    x: int

@dataclass
class Derived:
    def __post_init__(self):
        self.y = 1

Maybe = Plan | None
"""
FIELD, PARAMETERS = "NDL153", "NDL154"
RIGHT = [
    ("Plan", "lambda p: p.risky and p.inherited and p.is_big and p.score()"),
    ("Plan", "lambda p: p.model_dump() and p.model_fields_set and p.copy() and p.__class__"),
    ("Plan", "lambda p: hasattr(p, 'new') and p.new"),
    ("Plan", "lambda p: p.new if isinstance(p, Other) else False"),
    ("Plan", "lambda p: any(p.upper() for p in p.tasks) or [p.lower() for p in p.tasks]"),
    ("Plan", "lambda p: sorted(p.tasks, key=lambda p: p.upper())"),
    ("Plan", "lambda p: (p := p.tasks) and p.count('a')"),
    ("Plan", "lambda p, other=Other: other.new and p.tasks.new"),
    ("Plan", "lambda *all: all.count(1)"),
    ("Plan", "lambda p=None, /, *, n=1, **more: p.risky"),
    ("Plan | Other", "lambda p: p.risky or p.other"),
    ("Plan | Any", "lambda p: p.new"),
    ("Box[int]", "lambda p: p.item"),
    ("RootModel[int]", "lambda p: p.root"),
    ("str", "lambda p: p.strip().new"),
    ("dict[str, int]", "lambda p: p.get('a')"),
    ("Odd", "lambda p: p.other"),
    ("Derived", "lambda p: p.y"),
    *((name, "lambda p: p.new") for name in ("Loose", "LooseChild", "Keyword", "Lazy")),
]
WRONG = [
    ("Plan", "lambda p: p.riksy", FIELD),
    ("Plan", "lambda p: p.model_dumb()", FIELD),
    ("Plan", "lambda p: len(p.tasks) > 1 and p.new", FIELD),
    ("Plan", "lambda p: any(task == p.new for task in 'ab')", FIELD),
    ("Maybe", "lambda p: p is not None and p.new", FIELD),
    ("'Annotated[Plan | Other, 1]'", "lambda p: p.new", FIELD),
    ("Box[int]", "lambda p: p.new", FIELD),
    ("Point", "lambda p: p.y", FIELD),
    ("str", "lambda p: p.risky", FIELD),
    ("list[Plan]", "lambda p: p.risky", FIELD),
    ("Plan", "lambda: True", PARAMETERS),
    ("Plan", "lambda p, q: True", PARAMETERS),
    ("Plan", "lambda p, *, q: True", PARAMETERS),
    ("Plan", "lambda **p: True", PARAMETERS),
]
PLACES = {
    "when": "@graph_node('g{n}')\n{source}\n"
    "@graph_node('g{n}', after=edge_from(source{n}).when({test}))\ndef end{n}() -> str: ...\n",
    "each": "@graph_node('g{n}')\n{source}\n"
    "@graph_node('g{n}', after=edge_from(source{n}).each({test}))\ndef end{n}() -> str: ...\n",
    "loop": "@graph_node('g{n}')\n@loops_to('g{n}', when={test}, max_rounds=2)\n{source}\n",
}


@pytest.mark.parametrize("place", PLACES)
def test_both_readers_flag_the_wrong_lambdas_and_no_others(project, place):
    cases = [*((*case, None) for case in RIGHT), *WRONG]
    graphs = [
        PLACES[place].format(n=n, test=test, source=f"def source{n}() -> {output}: ...")
        for n, (output, test, _) in enumerate(cases)
    ]
    project.write({"shop/types.py": TYPES})
    project.declare("from shop.types import *\n" + "".join(graphs))
    lines = project.read("shop/agents.py").splitlines()
    wrong = [(n, test, code) for n, (_, test, code) in enumerate(cases) if code]
    found = project.errors()
    assert [code for code, *_ in found] == [code for *_, code in wrong]
    for (n, test, _), (*_, line) in zip(wrong, found, strict=True):
        assert f"'g{n}'" in lines[line - 1]
        assert test in lines[line - 1]

    with pytest.raises(TopologyError) as raised:
        WorkflowFactory(ScriptedChatClient({}), packages="shop").validate()
    for problem in project.problems():
        assert problem["code"] not in (FIELD, PARAMETERS) or problem["message"] in str(raised.value)
    assert str(raised.value).count("hint:") == len(wrong)


def agents(test, bases="Returns[Plan]"):
    return (
        f"from shop.types import *\n@agent\n@graph_node('g')\nclass Planner({bases}): ...\n"
        f"@agent\n@graph_node('g', after=edge_from(Planner).when({test}))\nclass Lawyer: ...\n"
    )


@pytest.mark.parametrize(
    ("test", "bases", "hint"),
    [
        ("lambda p: p.is_risky", "Returns[Plan]", "did you mean `risky`?"),
        ("lambda p: p.zzz", "Returns[Other]", "it has other"),
        ("lambda p: p.risky", "", "give Planner the base Returns[...]"),
    ],
)
def test_the_hint_helps(project, test, bases, hint):
    project.write({"shop/types.py": TYPES})
    project.declare(agents(test, bases))
    assert hint in project.gen("generate").stderr
    with pytest.raises(TopologyError) as raised:
        WorkflowFactory(ScriptedChatClient({}), packages="shop").create_graph_workflow("g")
    assert hint in str(raised.value)


def test_a_base_from_outside_may_give_any_output(project):
    project.declare(
        "from vendor import Base\n" + agents("lambda p: p.new", "Base").split("\n", 1)[1]
    )
    project.generate()


@pytest.mark.parametrize(
    ("test", "fixed"),
    [
        (
            "lambda p: 'é p.riksy' and (\n  p.riksy or 'é' and p . riksy or p.tasks.riksy)",
            "lambda p: 'é p.riksy' and (\n  p.risky or 'é' and p . risky or p.tasks.riksy)",
        ),
        ("lambda p: p.riksy and p.taks", "lambda p: p.risky and p.tasks"),
        ("lambda p: p.is_risky", None),
        ("lambda p: p.riksy and [p.riksy for p in p.tasks]", None),
    ],
)
def test_fix_corrects_a_sure_slip(project, test, fixed):
    project.write({"shop/types.py": TYPES})
    project.declare(agents(test))
    project.gen("fix")
    assert project.read("shop/agents.py").endswith(agents(fixed or test))
