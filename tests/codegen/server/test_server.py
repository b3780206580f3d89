"""`needlr-gen server`, through the protocol."""

import random
import shutil

import pytest
from lsprotocol import types

from tests.support.editor import editing, until
from tests.support.projects import PRELUDE, Project

AGENTS, BILLING = "shop/agents.py", "shop/billing.py"
TEAM = """\
@agent(name="money")
@group_chat_member("review", order=2)
class Billing: ...

@agent
@group_chat_member("review", order=1)
@sequence_member("it's news", 1)
class Writer: ...
"""
TRIAGE = "@agent\n@handoffs_to({})\nclass Triage: ...\n"
FINE = TRIAGE.format('"Billing"')


@pytest.fixture
def shop(tmp_path):
    return Project(tmp_path / "a café").declare(TEAM, BILLING).declare(FINE)


@pytest.fixture
async def editor(shop):
    async with editing(shop) as editor:
        yield editor


def codes(errors):
    return [code for code, _ in errors]


async def test_unsaved_text_is_checked_across_modules(editor):
    editor.type(TEAM.replace("Billing", "Accounts"), BILLING)
    ((code, marked),) = await editor.errors(AGENTS)
    assert marked == '"Billing"'
    editor.save(BILLING)
    assert editor.project.errors() == [(code, AGENTS, 3)]

    editor.type("@agent\nclass Billing: ...\n", "shop/never_saved.py")
    assert await editor.errors(AGENTS) == []
    editor.close("shop/never_saved.py")
    assert await editor.errors(AGENTS) == [(code, marked)]


async def test_ranges_are_exact_in_any_text(editor):
    source = '# \f\u2028\n@agent\n@delegates_to(reason="😀é😀", target="Bil😀")\nclass A: ...\n'
    for text in (source, source.replace("\n", "\r\n")):
        editor.type(text)
        assert [marked for _, marked in await editor.errors()] == ['"Bil😀"']


async def test_the_argument_at_fault_is_marked(editor):
    root = '@agent\n@graph_node("g")\nclass Root: ...\n'
    for decorator, expected in {
        'handoffs_to(\n  "Typo",\n  "Why",\n)': ("NDL101", '"Typo"'),
        'handoffs_to(reason="Why", target="Zed")': ("NDL105", '"Zed"'),
        'group_chat_member("reveiw", 3)': ("NDL108", '"reveiw"'),
        'sequence_member("it\'s news", 0 + 1)': ("NDL110", "0 + 1"),
        'graph_node("g", sees=[Root], answer=True)': ("NDL123", "[Root]"),
    }.items():
        editor.type(f"{root}@agent\n@{decorator}\nclass Zed: ...\n")
        assert await editor.errors() == [expected]


async def test_a_lambda_and_a_state_follow_a_model_in_another_file(editor):
    model = "from pydantic import BaseModel\nclass Plan(BaseModel):\n    {}\n"
    editor.type(model.format("safe: bool"), "shop/plans.py")
    editor.type(
        'from shop.plans import Plan\n@graph_node("g")\n'
        '@loops_to("g", when=lambda plan: plan.risky, max_rounds=2)\n'
        "def work(text: str, plan: Plan = shared_state()) -> Plan: ...\n"
    )
    assert await editor.errors() == [
        ("NDL153", "lambda plan: plan.risky"),
        ("NDL156", "plan"),
    ]
    editor.type(model.format("risky: bool = False"), "shop/plans.py")
    assert await editor.errors() == []


async def test_a_coding_line_does_not_garble_a_buffer(editor, monkeypatch):
    monkeypatch.setattr("tests.support.editor.PRELUDE", f"# coding: latin-1\n{PRELUDE}")
    editor.type('@agent\n@delegates_to(reason="éé", target="Né")\nclass A: ...\n')
    assert [marked for _, marked in await editor.errors()] == ['"Né"']


async def test_a_half_typed_line_hides_nothing_and_breaks_nothing(editor):
    wrong = TEAM + '\n@agent\n@delegates_to("Nobody")\nclass Lost: ...\n'
    editor.type(wrong, BILLING)
    (mistake,) = await editor.errors(BILLING)
    for half in ("@agent(", '@handoffs_to("Wri'):
        editor.type(f"\n\n{half}\n{wrong}", BILLING)
        syntax, other = await editor.errors(BILLING)
        assert (syntax[0], other) == ("NDL001", mistake)
        assert await editor.errors(AGENTS) == []

    cursor = editor.type(TRIAGE.format('"Lo|st"'))
    (found,) = await editor.client.text_document_definition_async(types.DefinitionParams(**cursor))
    assert editor.text_in(BILLING, found.range) == "Lost"


async def test_completion(editor):
    agents = ["Triage", "Billing", "Writer"]
    for source, expected in {
        '@handoffs_to("|': agents,
        '@delegates_to(reason="😀 (", target="Bi|l")': agents,
        '@subworkflow(\n  # why (\n  handoff="shop.|"': [
            *("shop.agents.Triage", "shop.billing.Billing", "shop.billing.Writer")
        ],
        'from needlr_core import handoffs_to as to\n@to("|': agents,
        '@group_chat_moderator("|")': ["review"],
        "@sequence_member('|', 2)": ["it\\'s news"],
        '@handoffs_to("Billing", "|")': [],
        '@handoffs_to("Billing"|)': [],
        '# @handoffs_to("|': [],
        '"""\n@handoffs_to("|': [],
    }.items():
        cursor = editor.type(f"{FINE}{source}\n")
        items = await editor.client.text_document_completion_async(types.CompletionParams(**cursor))
        assert [item.label for item in items] == expected, source

    cursor = editor.type('x = "😀", f.create_group_chat_workflow("re|x")', "tests/test_it.py")
    (item,) = await editor.client.text_document_completion_async(types.CompletionParams(**cursor))
    assert editor.edited("tests/test_it.py", [item.text_edit]).endswith('_workflow("review")')


async def test_a_name_that_two_agents_share_is_completed_in_full(editor):
    editor.type("@agent\nclass Billing: ...", "shop/other.py")
    cursor = editor.type(TRIAGE.format('"|"'))
    items = await editor.client.text_document_completion_async(types.CompletionParams(**cursor))
    labels = {item.label for item in items}
    assert labels == {"Triage", "Writer", "shop.billing.Billing", "shop.other.Billing"}


async def test_definition_and_hover(editor):
    async def look_up(source):
        cursor = editor.type(source)
        places = await editor.client.text_document_definition_async(
            types.DefinitionParams(**cursor)
        )
        assert {each.uri for each in places} <= {editor.uri(BILLING)}
        hover = await editor.client.text_document_hover_async(types.HoverParams(**cursor))
        return [each.range.start.line for each in places], hover and hover.contents.value

    about = "agent shop.billing.Billing\nId: money\nIn group chat 'review'"
    assert await look_up(TRIAGE.format('"Bil|ling"')) == ([3], about)
    assert await look_up(TRIAGE.format('"|shop.billing.Billing"')) == ([3], about)
    assert await look_up(TRIAGE.format('"No|body"')) == ([], None)
    assert await look_up('@subworkflow(group_chat="rev|iew")\nclass Review: ...') == (
        [6, 2],
        "group chat 'review'\n1. Writer (agent)\n2. money (agent)\n"
        "Helper: create_review_group_chat_workflow",
    )


async def test_quick_fixes_mend_the_buffer(editor):
    for wrong, right in (
        (TRIAGE.format('reason="😀", target="Bil|ing"'), '(reason="😀", target="Billing")'),
        (TRIAGE.format("La|ter") + "@agent\nclass Later: ...\n", '("Later")'),
        ('@sequence_|member("news", 1)\nclass Plain: ...\n', "@agent\n"),
    ):
        cursor = editor.type(wrong)
        here = types.Range(cursor["position"], cursor["position"])
        params = types.CodeActionParams(cursor["text_document"], here, types.CodeActionContext([]))
        (action,) = await editor.client.text_document_code_action_async(params)
        mended = editor.edited(AGENTS, action.edit.changes[editor.uri(AGENTS)])
        assert right in mended
        editor.type(mended.removeprefix(PRELUDE))
        assert await editor.errors() == []


async def test_saving_generates_from_what_is_saved(editor):
    generated = editor.project.root / "shop/needlr_generated.py"
    editor.type(TEAM.replace("review", "unsaved"), BILLING)
    editor.type(FINE.replace("Triage", "Desk"))
    editor.save()
    await until(generated.exists)
    assert "create_desk_handoff_workflow" in generated.read_text()
    assert editor.project.gen("check").exit_code == 0

    generated.write_text("mine = 1\n")
    editor.save()
    await until(lambda: editor.shown("shop/needlr_generated.py"))
    assert generated.read_text() == "mine = 1\n"


async def test_saving_a_type_generates_the_helpers_that_have_it(editor):
    project = editor.project.write({"shop/kinds.py": "Out = int\n"})
    project.declare("from .kinds import Out\n@graph_node('g')\ndef a() -> Out: ...", "shop/g.py")
    project.generate()
    editor.type("Out = bytes\n", "shop/kinds.py")
    editor.save("shop/kinds.py")
    await until(lambda: "[MessageInput, bytes, " in project.read())


async def test_it_follows_the_disk(editor):
    project = editor.project
    assert await editor.errors() == []
    (project.root / BILLING).unlink()
    await until(editor.shown)
    project.declare(TEAM, "shop/new/folder/billing.py")
    await until(lambda: not editor.shown())
    project.write({"pyproject.toml": "[tool"})
    await until(lambda: codes(editor.shown("pyproject.toml")) == ["NDL004"])
    project.configure(exclude=["shop.new"])
    await until(lambda: editor.shown() and not editor.shown("pyproject.toml"))


async def test_a_guessed_layout_is_shown_until_it_is_accepted(editor):
    name = "backend/app/__init__.py"
    editor.project.write({name: ""})
    editor.type('@agent\n@sequence_member("p", 1)\nclass A: ...\n', name)
    shown = editor.client.diagnostics
    await until(lambda: [each.code for each in shown.get(editor.uri(name), [])] == ["NDL306"])
    editor.project.configure(paths=["shop", "backend/app"])
    await until(lambda: not shown[editor.uri(name)])


async def test_projects_are_kept_apart(editor):
    Project(editor.project.root / "inner").declare("")
    editor.type(FINE, "inner/shop/agents.py")
    editor.type(FINE, "../loose.py")
    editor.type(FINE)
    assert await editor.errors() == []
    assert editor.shown("inner/shop/agents.py") == editor.shown("../loose.py") != []
    editor.close("../loose.py")
    await editor.errors()
    assert not editor.client.diagnostics[editor.uri("../loose.py")]


async def test_every_member_of_a_workspace_is_checked(tmp_path):
    root = Project(tmp_path).write({"pyproject.toml": '[tool.uv.workspace]\nmembers = ["apps/*"]'})
    for name in ("one", "two"):
        Project(tmp_path / "apps" / name).declare(FINE, f"{name}/agents.py")
    async with editing(root) as editor:
        assert codes(await editor.errors("apps/one/one/agents.py")) == ["NDL101"]
        assert codes(await editor.errors("apps/two/two/agents.py")) == ["NDL101"]


async def test_a_project_that_is_opened_through_a_link(shop, tmp_path):
    (tmp_path / "link").symlink_to(shop.root)
    async with editing(Project(tmp_path / "link")) as editor:
        editor.type(TRIAGE.format('"Nobody"'))
        assert len(await editor.errors()) == 1


async def test_it_outlives_a_file_beyond_the_limits(editor):
    for excess in ("x = " + "[" * 5000 + "]" * 5000, "#" * 2_000_001):
        editor.type(FINE + excess)
        assert codes(await editor.errors()) == ["NDL002"]
    editor.type(FINE)
    assert await editor.errors() == []


def test_without_the_extra_it_says_what_to_install(shop):
    program = (
        "import sys; sys.modules['pygls'] = None; import needlr_codegen.__main__ as m; m.run()"
    )
    done = shop.python("-c", program, "server")
    assert (done.returncode, done.stdout) == (2, "")
    assert "install the `lsp` extra" in done.stderr


async def test_after_any_edits_it_agrees_with_the_command_line(editor):
    """The server reads again only what an edit can affect, however indirect the way is."""
    choices = {
        "shop/names.py": ['TO = "Billing"', 'TO = "Nobody"', "TO = 3", "", "TO = 'Writer'"],
        "shop/__init__.py": ["from .names import TO", 'TO = "Gone"', 'TO = "Writer"'],
        "shop/via.py": ["import shop as top", "top = None"],
        "shop/own.py": ["link = handoffs_to", "link = delegates_to", "link = print"],
    }
    users = {
        "shop/a.py": "from . import TO\n@agent\n@handoffs_to(TO)\nclass A: ...",
        "shop/b.py": "from .via import top\n@agent\n@handoffs_to(top.names.TO)\nclass B: ...",
        "shop/c.py": 'from .own import *\n@agent\n@link("Nobody")\nclass C: ...',
        "shop/d.py": '@agent\n@sequence_member("news", "first")\nclass D: ...',
    }
    for name, source in {**users, **{name: each[0] for name, each in choices.items()}}.items():
        editor.project.declare(source, name)
    edits = [(name, source) for name, each in choices.items() for source in each] * 2
    random.Random(0).shuffle(edits)
    mirror = Project(shutil.copytree(editor.project.root, editor.project.root.parent / "mirror"))
    seen = set()
    for name, source in edits:
        editor.type(source, name)
        mirror.declare(source, name)
        await editor.errors()
        shown = sorted((code, user) for user in users for code in codes(editor.shown(user)))
        assert shown == sorted((code, path) for code, path, _ in mirror.errors()), (name, source)
        seen.add(tuple(shown))
    assert len(seen) > 4
