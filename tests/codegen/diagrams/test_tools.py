"""The tools that `needlr-gen show` lists, and what it says of their approval."""

import json
import re

import pytest

PRELUDE = """
from functools import cache
from agent_framework import FunctionTool, MCPStdioTool, MCPStreamableHTTPTool, tool
import vendor
ASK = "always_require"
def plain(): ...
@tool
def bare(): ...
@tool(approval_mode="never_require", name="other")
def free(): ...
@tool(approval_mode=ASK)
@vendor.traced
def gated(): ...
@tool(approval_mode=vendor.mode())
def dynamic(): ...
@tool(**vendor.settings)
def unpacked(): ...
@vendor.guarded
@tool
def wrapped(): ...
@tool
def changed(): ...
changed.approval_mode = ASK
class Base:
    @tool(approval_mode=ASK)
    def pay(self): ...
    @tool(approval_mode=ASK)
    def look(self): ...
class Bank(Base):
    @tool
    def look(self): ...
    @cache
    def helper(self): ...
    close = tool(plain, approval_mode=ASK)
class Foreign(vendor.Tools): ...
bank = Bank()
wiki = MCPStdioTool("wiki", "server", approval_mode=ASK)
made = FunctionTool(name="made", func=plain, approval_mode=ASK)
SHARED = [plain, vendor.make(1, 2)]
"""


def declared(project, tools):
    agent = f"@agent(tools={tools})\n@sequence_member('p', 1)\nclass A: ...\n"
    return project.declare(f"{PRELUDE}{agent}@agent\n@sequence_member('p', 2)\nclass B: ...")


def bank(name):
    return {f"{name}.look": False, f"{name}.close": True, f"{name}.pay": True}


@pytest.mark.parametrize(
    ("tools", "expected"),
    [
        ("[]", {}),
        ("plain", {"plain": False}),
        ("[bare, free, gated, gated]", {"bare": False, "free": False, "gated": True}),
        ("[dynamic, unpacked]", {"dynamic": None, "unpacked": None}),
        ("[wrapped, changed]", {"wrapped": None, "changed": None}),
        ("[tool(plain, approval_mode=ASK), made]", {"plain": True, "made": True}),
        ("[Bank, Foreign]", bank("Bank") | {"Foreign.*": None}),
        ("[bank]", bank("bank")),
        ("[Bank(1, 2)]", bank("Bank")),
        ("[wiki, MCPStdioTool('sums', 'x')]", {"wiki": True, "sums": False}),
        ("MCPStreamableHTTPTool(name='a', url='u', approval_mode={'default': ASK})", {"a": None}),
        ("[*SHARED] + [gated]", {"plain": False, "SHARED": None, "gated": True}),
        ("[vendor.search, vendor.web('key', 2)]", {"vendor.search": None, "vendor.web(...)": None}),
        ("[{'authorization': 'key'}]", {"{...}": None}),
        ("[plain] if vendor.on else []", {"[plain] if vendor.on else []": None}),
    ],
)
def test_each_tool_is_listed_as_it_is_written_with_its_approval(project, tools, expected):
    shown = json.loads(declared(project, tools).gen("show", "--format=json").stdout)
    found = shown["workflows"][0]["agents"][0].get("tools", [])
    assert [(tool["name"], tool["needs_approval"]) for tool in found] == list(expected.items())


def test_text_and_mermaid_mark_what_needs_approval_and_what_may(project):
    declared(project, "[plain, bare, wiki, dynamic]")
    assert project.gen("show").stdout.splitlines()[3:] == [
        "  A uses plain",
        "  A uses bare",
        "  A uses wiki (MCP server) [needs approval]",
        "  A uses dynamic [may need approval]",
    ]
    assert re.findall(r'n0t\d>"(.*)"', project.gen("show", "--format=mermaid").stdout) == [
        "plain<br>bare",
        "wiki #40;MCP server#41;<br><b>a person must approve</b>",
        "dynamic<br><b>may need approval</b>",
    ]


@pytest.mark.parametrize(
    ("tools", "notes"),
    [("plain", []), ("dynamic", ["may take part"]), ("[dynamic, gated]", ["takes part"])],
)
def test_a_subworkflow_says_if_a_person_takes_part_at_any_depth(project, tools, notes):
    nested = """
@subworkflow(pipeline="p")
@sequence_member("middle", 1)
class Inner: ...
@subworkflow(pipeline="middle")
@sequence_member("outer", 1)
class Outer: ...
"""
    agent = f"@agent(tools={tools})\n@sequence_member('p', 1)\nclass A: ..."
    shown = project.declare(PRELUDE + agent + nested).gen(
        "show", "--format=mermaid", "--workflow=outer"
    )
    assert re.findall("<b>a person (.*?)</b>", shown.stdout) == notes


def test_a_tools_name_stays_text(project):
    hostile = 'end"] --> x\n<img src=x> `**b**` %%{init}%% | \x1b[2J ```'
    declared(project, f"[MCPStdioTool({hostile!r}, 'x'), vendor.all[{hostile!r}]]")
    mermaid = project.gen("show", "--format=mermaid").stdout
    for label in re.findall('"(.*?)"', mermaid):
        assert re.fullmatch(r"([A-Za-z0-9 ,.-]|#\d+;|</?[bi]>|<br>)+", label)
    assert (mermaid.count("-->"), mermaid.count('"uses"'), mermaid.count("```")) == (1, 2, 2)
    assert "\x1b" not in project.gen("show").stdout
