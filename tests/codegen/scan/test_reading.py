"""The scanner agrees with Python, or refuses at the line."""

import pytest

from needlr_core import WorkflowFactory
from needlr_core.testing import ScriptedChatClient

CORE = "from needlr_core import agent, sequence_member\n"


def stage(decorator="sequence_member", arguments='"news", 1', agent="agent"):
    return f"@{agent}\n@{decorator}({arguments})\nclass Writer: ...\n"


def agents(source, **others):
    files = {f"shop/{name.replace('_dot_', '/')}.py": text for name, text in others.items()}
    return {"shop/__init__.py": "", **files, "shop/agents.py": source}


def named(expression, prelude="", **others):
    return agents(CORE + prelude + "\n" + stage(arguments=f"{expression}, 1"), **others)


def aliased(prelude, **others):
    return agents(CORE + prelude + "\n" + stage("step"), **others)


REEXPORT = "from needlr_core import sequence_member as step\n"
READABLE = {
    "module": agents(
        "import needlr_core\n" + stage("needlr_core.sequence_member", agent="needlr_core.agent")
    ),
    "module alias": agents(
        "import needlr_core as n\n" + stage("n.sequence_member", agent="n.agent()")
    ),
    "submodule": agents("from needlr_core.decorators import *\n" + stage()),
    "one line": agents(
        "import os; from needlr_core import \\\n  agent, sequence_member\n" + stage()
    ),
    "assigned": aliased("step: object = sequence_member"),
    "getattr": aliased("import needlr_core\nstep = getattr(needlr_core, 'sequence_member')"),
    "import_module": aliased(
        "import importlib\nstep = importlib.import_module('needlr_core').sequence_member"
    ),
    "package re-export": aliased("from . import step", __init__=REEXPORT),
    "re-export cycle": aliased(
        "from shop import step", __init__=REEXPORT + "from .agents import *"
    ),
    "stars": aliased("from .b import *", a=REEXPORT, b="from .a import *"),
    "__all__": aliased(
        "from .a import *\nfrom .b import *",
        a=REEXPORT,
        b="__all__ = ['x']\n__all__ += ['y']\nx = y = step = 1",
    ),
    "parent": aliased("from .deep.er import step", a=REEXPORT, deep_dot_er="from ..a import step"),
    "module in module": aliased(
        "from .b import kit\nstep = kit.step", a=REEXPORT, b="from . import a as kit"
    ),
    "dotted": aliased("import shop.a\nstep = shop.a.step", a=REEXPORT),
    "long chain": aliased(
        "from .m0 import s0 as step",
        m60=REEXPORT + "s60 = step",
        **{f"m{n}": f"from .m{n + 1} import s{n + 1} as s{n}" for n in range(60)},
    ),
    "try": agents("try:\n    " + CORE + "except ImportError:\n    raise SystemExit\n" + stage()),
    "else of TYPE_CHECKING": agents(
        "import typing\nif typing.TYPE_CHECKING:\n    agent = 1\nelse:\n    " + CORE + stage()
    ),
    "foreign star": agents(CORE + "from os.path import *\n" + stage()),
    "folded identifier": agents(CORE + stage(agent="\uff41gent")),
    "other decorators": agents(
        CORE
        + "import dataclasses, typing\n@typing.final\n"
        + stage().replace("class", "@dataclasses.dataclass(slots=True)\nclass")
    ),
    "keywords": agents(CORE + stage(arguments='order=-3, pipeline_name="news"')),
    "constant": named("NAME", "NAME = 'old'\nNAME = 'ne' 'ws'"),
    "constant rebound later": agents(
        CORE + "NAME = 'news'\n" + stage(arguments="NAME, 1") + "NAME = 'x'"
    ),
    "unpacked": named("NAME", "NAME, OTHER = 'news', 2"),
    "escapes": named(r"'\x6e\N{LATIN SMALL LETTER E}' + r'ws'"),
    "f-string": named("f'{N}ews'", "N = 'n'"),
    "imported constant": named(
        "names.NAME", "from . import names", names="from .base import *", base="NAME: str = 'news'"
    ),
    "class constant": named("Names.NEWS", "class Names:\n    NEWS = 'news'"),
    "StrEnum": named(
        "Desk.NEWS",
        "from .desks import Desk",
        desks="import enum\nclass Desk(enum.StrEnum):\n    NEWS = enum.auto()",
    ),
    "str mixin": named(
        "Desk.A",
        "from enum import Enum\nclass Base(str, Enum): ...\nclass Desk(Base):\n    A = 'news'",
    ),
    "enum value": named("Desk.A.value", "from enum import Enum\nclass Desk(Enum):\n    A = 'news'"),
    "BOM": agents(b"\xef\xbb\xbf" + (CORE + stage()).encode()),
    "coding line": agents(
        ("# coding: latin-1\n" + CORE + "é = 'news'\n" + stage(arguments="é, 1")).encode("latin-1")
    ),
    "CRLF": agents((CORE + stage()).replace("\n", "\r\n").encode()),
    "CR": agents((CORE + stage()).replace("\n", "\r").encode()),
    "no final line end": agents(CORE + "\f\n" + stage().rstrip()),
    "locals named agent": agents(
        CORE
        + stage()
        + """
def parameter(agent): return agent
def local():
    for agent in []: print(agent)
    return [agent for agent in []], lambda agent: agent, dict(agent=1), parameter.agent
def other_import():
    from os import sep as agent
    with open("") as sequence_member: return agent, sequence_member
class Holder:
    agent = 1
    twice = agent * 2
if __name__ == "__main__":
    agent = parameter(1)
    print(agent)
for agent in []:
    print(agent)
"""
    ),
    **{
        f"a variable named agent, {how}": agents(CORE + stage() + source)
        for how, source in {
            "global": "def start():\n    global agent\n    agent = 1\ndef get(): return agent",
            "branches": "if Writer: agent = 1\nelse: agent = 2\ndef get(): return agent",
            "after a loop": "for agent in 1, 2: pass\nprint(agent)",
            "annotated": "def f():\n    agent: object\n    return lambda: agent()",
            "matched": "def f(x):\n    match x:\n        case {'a': 1, **agent}: agent()",
        }.items()
    },
    "StrEnum in an f-string": named(
        "f'{E.N}ws'", "from enum import StrEnum\nclass E(StrEnum):\n    N = 'ne'"
    ),
    "inherited constant": named("B.N", "class A:\n    N = 'news'\nclass B(A): ..."),
    "constant rebound after the import": {
        **named("N", "from . import N"),
        "shop/__init__.py": "N = 'news'\nfrom .agents import Writer\nN = 'later'",
    },
    "lazy re-export": named(
        "N",
        "from .lazy import N",
        names="N = 'news'",
        lazy="from typing import TYPE_CHECKING\nif TYPE_CHECKING: from .names import N\n"
        "def __getattr__(name):\n    from . import names\n    return getattr(names, name)",
    ),
    "another library's agent": agents(
        CORE + stage(),
        library="def agent(cls): return cls\ndef sequence_member(*a): return agent",
        user="import needlr_core\nfrom .library import *\n" + stage().replace("Writer", "Other"),
    ),
    "odd module names": {"shop/__init__.py": "", "shop/async/my-agents.py": CORE + stage()},
    "in __init__": {"shop/__init__.py": CORE + stage()},
}


@pytest.mark.parametrize("files", READABLE.values(), ids=READABLE)
def test_it_reads_what_python_reads(project, files):
    project.write(files)
    assert project.workflows("--strict") == {"news": ["Writer"]}
    project.generate()
    factory = WorkflowFactory(ScriptedChatClient({}), packages="shop")
    assert list(factory.create_sequential_workflow("news").executors) == ["Writer"]
    factory.validate()  # Would warn, and so fail, if reflection saw anything else.


# Each is refused on the line that is marked.
REFUSED = {
    "function": ("NDL202", "def make():\n    @agent #!\n    class A: ..."),
    "local import": (
        "NDL202",
        "def make():\n    from needlr_core import handoffs_to as h\n    return h #!",
    ),
    "if": ("NDL202", "if input():\n    @agent #!\n    class A: ..."),
    "main guard": ("NDL202", "if __name__ == '__main__':\n    @agent #!\n    class A: ..."),
    "try": ("NDL202", "try:\n    @agent #!\n    class A: ...\nfinally: pass"),
    "loop": ("NDL202", "for n in 1, 2:\n    sequence_member('a', n) #!"),
    "nested class": ("NDL202", "class Outer:\n    @agent #!\n    class A: ..."),
    "on a function": ("NDL202", "@agent #!\ndef a(): ..."),
    "by hand": ("NDL202", "class A: ...\nA = agent(A) #!"),
    "kept call": ("NDL202", "first = sequence_member('news', 1) #!"),
    "partial": ("NDL202", "from functools import partial\nmine = partial(agent, tools=[]) #!"),
    "in a dict": ("NDL202", "TABLE = {\n  agent: 1, #!\n}"),
    "in a class attribute": ("NDL202", "class Kit:\n    agent = agent #!"),
    "default": ("NDL202", "def f(agent=agent): ... #!"),
    "wrapped": ("NDL202", "@print(agent) #!\nclass A: ..."),
    "kwargs": ("NDL202", "OPTIONS = {}\n@agent(**OPTIONS) #!\nclass A: ..."),
    "fallback": ("NDL202", "if input():\n    agent = print\n@agent #!\nclass A: ..."),
    "redefined class": ("NDL202", "@agent #!\nclass A: ...\nclass A: ..."),
    "deleted class": ("NDL202", "@agent #!\nclass A: ...\ndel A"),
    "call": ("NDL201", "@agent(name='a'.upper()) #!\nclass A: ..."),
    "branches": ("NDL201", "N = 'a'\nif input():\n    N = 'b'\n@agent(name=N) #!\nclass A: ..."),
    "global": (
        "NDL201",
        "N = 'a'\ndef f():\n    global N\n    N = 'b'\nf()\n@agent(name=N) #!\nclass A: ...",
    ),
    "walrus": ("NDL201", "N = 'a'\n[N := x for x in 'b']\n@agent(name=N) #!\nclass A: ..."),
    "foreign constant": ("NDL201", "from os import sep\n@agent(name=sep) #!\nclass A: ..."),
    "sibling attribute": (
        "NDL201",
        "X = 'a'\nclass K:\n    X = 'b'\n    Y = X\n@agent(name=K.Y) #!\nclass A: ...",
    ),
    "undefined": ("NDL104", "@agent(name=N) #!\nclass A: ..."),
    "not in that module": ("NDL104", "from . import N\n@agent(name=N) #!\nclass A: ..."),
    "imported later": ("NDL104", "@step('a', 1) #!\nclass A: ...\nstep = sequence_member"),
    "plain enum": (
        "NDL203",
        "import enum\nclass E(enum.Enum):\n    A = 'a'\n@agent(name=E.A) #!\nclass A: ...",
    ),
    "string order": ("NDL203", "@agent\n@sequence_member('a', '1') #!\nclass A: ..."),
    "not called": ("NDL203", "@agent\n@sequence_member #!\nclass A: ..."),
    "unknown keyword": ("NDL203", "@agent(prompt='a') #!\nclass A: ..."),
    "positional": ("NDL203", "@agent('a') #!\nclass A: ..."),
    "repeated keyword": ("NDL203", "@agent(name='a', name='b') #!\nclass A: ..."),
    "twice": ("NDL203", "@agent\n@agent #!\nclass A: ..."),
}


@pytest.mark.parametrize(("code", "source"), REFUSED.values(), ids=REFUSED)
def test_it_refuses_what_it_cannot_follow(project, code, source):
    project.write(agents(CORE + source))
    line = next(n for n, text in enumerate(source.splitlines(), 2) if "#!" in text)
    assert project.errors() == [(code, "shop/agents.py", line)]


@pytest.mark.parametrize(
    ("prelude", "target", "code", "hint"),
    [
        ("", "'Biling'", "NDL101", "did you mean 'Billing'"),
        ("", "'shop.Billing'", "NDL101", "did you mean 'shop.billing.Billing'"),
        ("", "Later", "NDL104", "quote the name"),
        ("", "Triage", "NDL104", "quote the name"),
        ("if TYPE_CHECKING: from .billing import Billing", "Billing", "NDL104", "quote the name"),
        ("from .circle import Circle", "Circle", "NDL104", "quote the name"),
        ("", "'shop.plain.Plain'", "NDL103", "@agent"),
        ("from .plain import Plain", "Plain", "NDL103", "@agent"),
        ("from . import billing", "billing", "NDL203", "signature"),
    ],
)
def test_a_bad_target_gets_its_line_and_a_hint(project, prelude, target, code, hint):
    project.write({"shop/plain.py": "class Plain: ..."})
    project.declare("@agent\nclass Billing: ...", "shop/billing.py")
    project.declare("from .agents import Triage\n@agent\nclass Circle: ...", "shop/circle.py")
    project.declare(
        f"from typing import TYPE_CHECKING\n{prelude}\n"
        f"@agent\n@handoffs_to({target})\nclass Triage: ...\n@agent\nclass Later: ..."
    )
    (error,) = [each for each in project.problems() if each["severity"] == "error"]
    assert (error["code"], error["path"], error["line"]) == (code, "shop/agents.py", 5)
    assert hint in error["hint"]


def test_a_class_from_outside_is_taken_on_trust(project):
    project.declare("from vendor import Bot\n@agent\n@handoffs_to(Bot)\nclass Triage: ...")
    assert project.workflows("--strict") == {"Triage": ["Triage", "Bot"]}


def test_syntax_newer_than_this_python(project):
    newer = 'type Pair[T] = tuple[T, T]\ndef first[T = int](x: T): return f"{x["a"]}", t"{x}"\n'
    project.write(agents(CORE + newer + stage()))
    assert project.workflows() == {"news": ["Writer"]}


def test_the_users_code_is_never_run(project):
    project.write(agents("open('ran', 'w')\n" + CORE + stage() + "#" * 200_000))
    project.write({"json.py": "open('ran', 'w')"})
    project.generate()
    assert not (project.root / "ran").exists()


def test_a_file_that_cannot_matter_may_be_anything(project):
    project.write(
        agents(
            CORE
            + "from .prompts import TEXT\nfrom .stars import *\nN = 1\n"
            + stage(arguments="'news', N", agent="agent(instructions=TEXT)"),
            prompts="TEXT = (",
            stars="print 'Python 2'",
            legacy="import os\nprint 'user agent'",
            binary=b"\xff\x00",
            table="agent = [" + "1," * 1_100_000 + "]",
        )
    )
    assert project.workflows("--strict") == {"news": ["Writer"]}


@pytest.mark.parametrize("excluded", [[], ["shop.feed"]])
@pytest.mark.parametrize(
    "files",
    [
        named("N", "from .feed import N", feed="N = 'a'\n("),
        aliased("from .feed import step", feed=REEXPORT + "("),
    ],
    ids=["constant", "decorator"],
)
def test_a_broken_file_that_feeds_a_declaration_is_reported(project, files, excluded):
    project.write(files).configure(exclude=excluded)
    assert project.errors() == [("NDL001", "shop/feed.py", 2)]
