"""`needlr-gen fix` mends what is certain, and nothing else."""

import stat
import tempfile
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needlr_codegen.fix import names as spelling
from needlr_codegen.fix.edits import Code
from needlr_codegen.generate.generation import plan
from needlr_codegen.scan import analysis
from needlr_codegen.scan.parse.process import ParserProcess
from needlr_codegen.server.project import OpenProject
from tests.support.projects import PRELUDE, Project

FILE = "shop/agents.py"
BILLING = "@agent\nclass Billing: ...\n"


def agent(name, *decorators):
    return "".join(f"@{each}\n" for each in ("agent", *decorators)) + f"class {name}: ...\n"


def node(name, arguments, *decorators):
    return agent(name, *decorators, f"graph_node({arguments})")


CHAT = agent("Ann", "group_chat_member('review')") + agent("Bobby", "group_chat_member('review')")
NEWS = agent("One", "sequence_member('news', 1)") + agent("Two", "sequence_member('news', 2)")
GRAPH = node("Start", "'plan'") + node("Middle", "'plan', after=Start")
LOOP = "loops_to('{}', Start, when=bool, max_rounds=2)"


def inner(arguments):
    return f"@subworkflow({arguments})\nclass Inner: ...\n" + agent("Boss", "delegates_to(Inner)")


# Each is a module with a gap, the wrong text for the gap, and the right text.
MENDED = {
    "handoff": (BILLING + agent("A", "handoffs_to({})"), "'Biling'", "'Billing'"),
    "delegate": (BILLING + agent("A", "delegates_to(target={})"), 'r"Billnig"', 'r"Billing"'),
    "path": (BILLING + agent("A", "handoffs_to('shop.{}.Billing')"), "agent", "agents"),
    "inner handoff": (
        BILLING + agent("Front", "handoffs_to(Billing)") + inner("handoff='{}'"),
        "Frnot",
        "Front",
    ),
    "inner chat": (CHAT + inner("group_chat='{}'"), "reveiw", "review"),
    "inner pipeline": (NEWS + inner("pipeline='{}'"), "newss", "news"),
    "inner graph": (GRAPH + inner("graph='{}'"), "plam", "plan"),
    "output": (CHAT + inner("group_chat='review', output_from='{}'"), "Boby", "Bobby"),
    "member": (CHAT + agent("C", "group_chat_member('{}')"), "reviw", "review"),
    "moderator": (CHAT + agent("C", "group_chat_moderator('{}')"), "reviw", "review"),
    "stage": (NEWS + agent("C", "sequence_member('{}', 3)"), "News", "news"),
    "misspelt stage": (NEWS + agent("C", "sequence_member('{}', 3)"), "nwes", "news"),
    "last node": (GRAPH + node("End", "'{}', after=Middle"), "paln", "plan"),
    "first node": (
        node("Start", "'{}'") + node("B", "'plan', after=Start") + node("C", "'plan', after=B"),
        "paln",
        "plan",
    ),
    "loop": (GRAPH + node("End", "'plan', after=Middle", LOOP), "paln", "plan"),
    "node of a loop": (
        GRAPH + node("E", "'{}', after=Middle", LOOP.format("plan")),
        "paln",
        "plan",
    ),
    "later class": (agent("A", "handoffs_to({})") + BILLING, "Billing", '"Billing"'),
    "later output": (inner("group_chat='review', output_from={}") + CHAT, "Ann", "'Ann'"),
    "no @agent": (BILLING + "{}@handoffs_to(Billing)\nclass A: ...\n", "", "@agent\n"),
    "plain target": ("{}class B: ...\n" + agent("A", "handoffs_to('B')"), "", "@agent\n"),
    "typed target": ("{}class B(Returns[M]): ...\n" + agent("A", "handoffs_to(B)"), "", "@agent\n"),
}
LEFT = {
    "two matches": BILLING + agent("Billings") + agent("A", "handoffs_to('Billingz')"),
    "another word": agent("ReturnAgent") + agent("A", "handoffs_to('RefundAgent')"),
    "another number": agent("Tier1") + agent("A", "handoffs_to('Tier2')"),
    "another letter": agent("WriterA") + agent("A", "handoffs_to('WriterB')"),
    "another first letter": agent("TeamReader") + agent("A", "handoffs_to('TeamLeader')"),
    "an id": BILLING
    + "@agent(name='billing')\nclass B: ...\n"
    + agent("A", "handoffs_to('billing')"),
    "a hidden class": BILLING
    + "if 1:\n  class Billings: ...\n"
    + agent("A", "handoffs_to('Billings')"),
    "another region": (CHAT + agent("C", "group_chat_member('desk-uk')")).replace(
        "review", "desk-us"
    ),
    "a second moderator": CHAT
    + agent("C", "group_chat_moderator('review')")
    + agent("D", "group_chat_moderator('reviews')"),
    "a model": "class B(BaseModel): ...\n" + agent("A", "handoffs_to(B)"),
    "a dataclass": "@dataclass\nclass B: ...\n" + agent("A", "handoffs_to(B)"),
    "a namesake": "class B: ...\n" + agent("BAgent") + agent("A", "handoffs_to(B)"),
    "a base": BILLING + "@handoffs_to(Billing)\nclass Base: ...\n" + agent("A(Base)"),
    "itself": agent("Billing", "handoffs_to('Biling')"),
    "a constant": BILLING + "NAME = 'Biling'\n" + agent("A", "handoffs_to(NAME)"),
    "a later constant": BILLING + agent("A", "handoffs_to(NAME)") + "NAME = 'Billing'\n",
    "a tie": agent("A", "group_chat_member('review')") + agent("B", "group_chat_member('reveiw')"),
    "a later node": node("End", "'plan', after=Start") + node("Start", "'plan'"),
}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path).write({"shop/__init__.py": ""})


@pytest.mark.parametrize(("source", "wrong", "right"), MENDED.values(), ids=MENDED)
def test_a_certain_mistake_is_mended(project, source, wrong, right):
    result = project.declare(source.format(wrong)).gen("fix")
    assert project.read(FILE) == PRELUDE + source.format(right)
    assert result.exit_code == 0, result.output
    assert "Fixed 1 problem in 1 file." in result.stdout


@pytest.mark.parametrize("source", LEFT.values(), ids=LEFT)
def test_an_uncertain_mistake_is_left_and_reported(project, source):
    result = project.declare(source).gen("fix")
    assert project.read(FILE) == PRELUDE + source
    assert result.exit_code == 2
    assert "NDL1" in result.stderr
    assert "Nothing to fix for certain." in result.stdout


@pytest.mark.parametrize(
    ("stage", "use"),
    [
        ("'News', 1", ""),
        ("'newss', 3", "create_newss_sequential_workflow(factory)"),
        ("'News', 3", "factory.create_sequential_workflow('News')"),
    ],
)
def test_a_pipeline_that_may_be_meant_keeps_its_name(project, stage, use):
    source = NEWS + agent("C", f"sequence_member({stage})")
    result = project.declare(source).write({"shop/app.py": use}).gen("fix")
    assert project.read(FILE) == PRELUDE + source
    assert "NDL30" in result.stderr


def test_a_misspelt_name_is_mended_after_it_got_a_helper(project):
    project.declare(NEWS + agent("C", "sequence_member('nwes', 3)")).generate()
    assert "Change 'nwes' to 'news'" in project.gen("fix").stdout


def test_the_name_of_an_excluded_class_is_no_misspelling(project):
    project.configure(exclude=["shop.old"]).declare(agent("Billings"), "shop/old.py")
    project.declare(BILLING + agent("A", "handoffs_to('Billings')"))
    assert "Nothing to fix for certain." in project.gen("fix").stdout


@pytest.mark.parametrize(
    ("before", "after", "prefix", "added"),
    [
        ("from needlr_core import {}group_chat_member", "agent, ", "", "agent"),
        ("from needlr_core import (\n\t{}group_chat_member,  # x\n)", "agent,\n\t", "", "agent"),
        ("from needlr_core import \\\n  {}group_chat_member", "agent, ", "", "agent"),
        ("from needlr_core import agent as a, group_chat_member{}", "", "", "a"),
        ("import needlr_core as n{}", "", "n.", "n.agent"),
        ("from .dsl import group_chat_member\n{}", "from needlr_core import agent\n", "", "agent"),
        (
            "from needlr_core import {}group_chat_member\nagent = 1",
            "agent as needlr_agent, ",
            "",
            "needlr_agent",
        ),
    ],
)
def test_agent_is_imported_once_in_the_style_of_the_module(project, before, after, prefix, added):
    def module(entry, line):
        classes = (f"{line}@{prefix}group_chat_member('c')\nclass {name}: ...\n" for name in "AB")
        return "\n".join([before.format(entry), *classes]).encode()

    project.write(
        {FILE: module("", ""), "shop/dsl.py": "from needlr_core import group_chat_member"}
    )
    assert project.gen("fix").exit_code == 0
    assert project.read(FILE).encode() == module(after, f"@{added}\n")
    assert project.python("-c", "import shop.agents").stderr == ""


def test_a_target_in_another_file_changes_only_if_the_paths_cover_it(project):
    project.declare(
        "from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    from .other import B as Bee\n"
        + agent("A", "handoffs_to(Bee)")
    ).write({"shop/other.py": '"""Doc."""\nclass B: ...'})
    assert project.gen("fix", FILE).exit_code == 2
    assert '@handoffs_to("shop.other.B")' in project.read(FILE)
    assert "agent" not in project.read("shop/other.py")
    assert project.gen("fix").exit_code == 0
    assert project.read("shop/other.py") == (
        '"""Doc."""\nfrom needlr_core import agent\n\n\n@agent\nclass B: ...'
    )


@pytest.mark.parametrize("written", ["Billing", "Biling"])
def test_a_target_that_is_not_imported_is_quoted(project, written):
    source = "from needlr_core import agent, delegates_to\n" + agent("A", "delegates_to({}, 'why')")
    project.declare(BILLING, "shop/other.py").write({FILE: source.format(written)})
    assert project.gen("fix").exit_code == 0
    assert project.read(FILE) == source.format("'Billing'")


def test_a_place_has_its_end_also_from_the_cache(project):
    project.declare(agent("A", "delegates_to(reason='é😀', target='Nobody')"))
    for _ in ("parsed", "cached"):
        (found,) = plan([str(project.root)], use_cache=True).diagnostics
        line, column, excerpt, end_line, end_column = found.place[1:]
        assert (line, end_line, excerpt[column - 1 : end_column - 1]) == (3, 3, "'Nobody'")


def test_targets_that_import_each_other_are_left(project):
    project.declare("from .other import B\n" + agent("A", "handoffs_to(B)"))
    project.declare("from .agents import A\n" + agent("B", "handoffs_to(A)"), "shop/other.py")
    assert "Nothing to fix for certain." in project.gen("fix").stdout


def test_diff_writes_nothing(project):
    source = BILLING + agent("A", "handoffs_to('Biling')")
    project.declare(source)
    files = sorted(project.root.rglob("*"))
    result = project.gen("fix", "--diff")
    assert result.exit_code == 1
    assert "-@handoffs_to('Biling')\n+@handoffs_to('Billing')\n" in result.stdout
    assert (project.read(FILE), sorted(project.root.rglob("*"))) == (PRELUDE + source, files)


@pytest.mark.parametrize("broken", ["def (", "x = " + "(" * 5000 + ")" * 5000], ids=["bad", "deep"])
def test_a_file_that_cannot_be_parsed_does_not_stop_the_others(project, broken):
    project.declare(BILLING + agent("A", "handoffs_to('Biling')"))
    result = project.declare(agent("C") + broken, "shop/broken.py").gen("fix")
    assert result.exit_code == 2
    assert "shop/broken.py" in result.stderr
    assert "'Billing'" in project.read(FILE)


def test_a_name_that_the_encoding_cannot_hold_is_left(project):
    source = f"# coding: ascii\n{PRELUDE}" + agent("A", "handoffs_to('Cafe')")
    project.write({FILE: source}).declare(agent("Café"), "shop/other.py")
    assert project.gen("fix").exit_code == 2
    assert project.read(FILE) == source


ENCODINGS = {"utf-8": "é日😀\u2028", "utf-8-sig": "é😀", "latin-1": "éß\x85", "shift_jis": "日表"}


@settings(max_examples=40)
@given(st.data())
def test_no_other_byte_changes(data):
    def pick(*choices):
        return data.draw(st.sampled_from(choices))

    encoding = pick(*ENCODINGS)
    noise = data.draw(st.text(ENCODINGS[encoding] + "a \t\f", max_size=6))
    quote, gap, mode = pick("'", '"'), pick("", " ", "\t"), pick(0o644, 0o755, 0o600)
    endings = pick(["\n"], ["\r\n"], ["\r"], ["\n", "\r\n"])
    lines = [
        f"# coding: {encoding.removesuffix('-sig')}",
        "from needlr_core import {entry}delegates_to," + f"{gap}handoffs_to  # {noise}",
        f"@handoffs_to({gap}reason={quote}{noise}{quote},{gap}target={quote}{{typo}}{quote}{gap})",
        f"@delegates_to(reason={quote}{noise}{quote}, target={gap}{{later}}){gap}",
        "class Front:",
        f"\tx = 1 ;  y=2 # {noise}",
        "class Billing: ...",
        "# end",
    ]
    ends = [*(pick(*endings) for _ in lines[1:]), pick("", endings[0])]

    def module(decorator, **gaps):
        text = ""
        for number, (line, end) in enumerate(zip(lines, ends, strict=True)):
            text += (decorator + end if decorator and number in (2, 6) else "") + line + end
        return text.format(**gaps).encode(encoding)

    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        project.declare(agent("Refunds"), "shop/other.py").write({"shop/__init__.py": ""})
        path = project.root / FILE
        path.write_bytes(module("", entry="", typo="Refnds", later="Billing"))
        path.chmod(mode)
        assert project.gen("fix").exit_code == 0
        fixed = module("@agent", entry="agent, ", typo="Refunds", later=f"{quote}Billing{quote}")
        assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (fixed, mode)
        assert project.gen("fix").stdout == "Nothing to fix.\n"
        assert path.read_bytes() == fixed


@pytest.mark.parametrize(
    "before",
    ["\f", "try:\n    pass\nexcept OSError \\\n        :\n    pass\n", "x = f'{1!r  }'\n"],
    ids=["form feed", "continued line", "space in a field"],
)
def test_white_space_that_the_parser_drops_does_not_move_a_fix(project, before):
    source = PRELUDE + before + "@handoffs_to(TARGET, reason='x')\n@agent\nclass Front: ...\n"
    project.write({FILE: (source.replace("TARGET", "Billing") + BILLING).encode()})
    assert project.gen("fix").exit_code == 0
    assert project.read(FILE) == source.replace("TARGET", "'Billing'") + BILLING


@pytest.mark.parametrize(
    "damage",
    ['"Billing', "'Biling'", "'Billing')\nclass Extra: ...\n@(agent", "'Billing', a=1, 2"],
    ids=["syntax", "no help", "another class", "only Python refuses it"],
)
def test_a_fix_that_goes_wrong_is_not_written(project, monkeypatch, damage):
    respell = Code.respell

    def faulty(code, node_id, old, new):
        edit = respell(code, node_id, old, new)
        return edit._replace(text=damage) if code.module.name == "shop.agents" else edit

    monkeypatch.setattr(Code, "respell", faulty)
    source = agent("Front", "handoffs_to('Biling')") + BILLING
    project.declare(source).declare(agent("Side", "handoffs_to('Biling')"), "shop/side.py")
    result = project.gen("fix")
    assert (project.read(FILE), result.exit_code) == (PRELUDE + source, 2)
    assert "'Billing'" in project.read("shop/side.py")
    assert "Fixed 1 problem in 1 file." in result.stdout

    editor = OpenProject(project.root)
    editor.update({})
    assert not list(editor.fixes(str(project.root / FILE), range(1, 10)))


@pytest.mark.parametrize("typos", [30, 300])
def test_the_work_for_each_typo_does_not_grow(project, monkeypatch, typos):
    calls = Counter()

    def count(owner, name):
        function = getattr(owner, name)

        def counted(*arguments, **options):
            calls[name] += 1
            return function(*arguments, **options)

        monkeypatch.setattr(owner, name, counted)

    count(ParserProcess, "submit")
    count(analysis, "check_project")
    count(spelling, "_is_near")
    pairs = (
        agent(f"Front{n}", f"handoffs_to('Biling{n}')") + agent(f"Billing{n}") for n in range(typos)
    )
    assert f"Fixed {typos} problems" in project.declare("".join(pairs)).gen("fix").stdout
    # One analysis finds the mistakes, and one checks the result.
    assert (calls["check_project"], calls["submit"]) == (2, 3)
    assert calls["_is_near"] <= 4 * typos
