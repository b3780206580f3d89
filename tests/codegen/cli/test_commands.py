"""`generate` and `check`, and how they report."""

import json
import os
import pty
import subprocess
import sys

import pytest

from tests.support.runs import DESK

OUTPUT = "shop/needlr_generated.py"
MISTAKE = "@agent\n@handoffs_to('Biling')\nclass Lost: ...\n"


@pytest.fixture
def shop(project):
    return project.declare(DESK)


def test_missing_then_fresh_then_stale(shop):
    missing = shop.gen("check")
    assert missing.exit_code == 1
    assert f"{OUTPUT} is missing: run `needlr-gen generate`" in missing.stdout
    assert not (shop.root / OUTPUT).exists()

    assert shop.gen().stdout == f"Wrote {OUTPUT}\n"
    assert shop.gen("check").exit_code == 0

    before = shop.read()
    shop.edit("shop/agents.py", 'sequence_member("desk", 1)', 'sequence_member("desk", 9)')
    stale = shop.gen("check", "shop")
    assert (stale.exit_code, shop.read()) == (1, before)
    assert "+    Stages from this package: Billing, Tech, Triage." in stale.stdout
    assert "is stale: run `needlr-gen generate shop`" in stale.stdout
    assert shop.errors() == [("NDL006", OUTPUT, 1)]


def test_an_unchanged_module_is_not_written_and_a_changed_one_keeps_its_mode(shop):
    shop.generate()
    output = shop.root / OUTPUT
    output.chmod(0o640)
    inode = output.stat().st_ino
    shop.generate()
    assert output.stat().st_ino == inode
    shop.edit("shop/agents.py", '"desk", 3', '"desk", 4')
    shop.generate()
    assert (output.stat().st_ino != inode, output.stat().st_mode & 0o777) == (True, 0o640)


@pytest.mark.parametrize(
    "formatter",
    [
        [
            "ruff",
            "format",
            "--no-cache",
            "--config",
            "format.quote-style='single'",
            "--config",
            "format.indent-style='tab'",
        ],
        ["black", "--line-length=40"],
    ],
    ids=lambda command: command[0],
)
def test_check_ignores_reformatting_and_line_ends(shop, formatter):
    shop.generate()
    shop.edit(OUTPUT, "# fmt: off\n", "")
    before = shop.read()
    assert shop.python("-m", *formatter, "shop").returncode == 0
    assert shop.read() != before
    for name in (OUTPUT, "shop/agents.py"):
        shop.edit(name, "\n", "\r\n")
    assert shop.gen("check").exit_code == 0
    assert "Wrote" not in shop.generate().stdout


def test_a_hand_edit_is_stale(shop):
    shop.generate()
    shop.edit(OUTPUT, "max_iterations: int = 10", "max_iterations: int = 11")
    assert shop.gen("check").exit_code == 1


def test_when_the_last_declaration_goes_the_module_is_left_with_no_helpers(shop):
    shop.generate()
    shop.write({"shop/agents.py": ""})
    assert shop.gen("check").exit_code == 1
    shop.generate()
    names = {}
    exec(shop.read(), {"__name__": "shop.needlr_generated"}, names)
    assert names["__all__"] == []


def test_after_an_error_nothing_is_written_and_both_places_are_shown(shop):
    shop.generate()
    before = shop.read()
    chat = "".join(f"@agent\n@group_chat_member('{{0}}')\nclass {{1}}{n}: ...\n" for n in (1, 2))
    shop.declare(chat.format("code-review", "A"), "shop/a.py")
    shop.declare(chat.format("code_review", "B"), "shop/b.py")
    shop.declare(chat.format("fine", "C"), "audit/c.py")
    result = shop.gen()

    assert (result.exit_code, shop.read()) == (2, before)
    assert result.stderr.startswith("shop/b.py:3:20: NDL113 ")
    assert "see also shop/a.py:3:1" in result.stderr
    assert not (shop.root / "audit/needlr_generated.py").exists()


def test_every_problem_is_reported_in_one_run_sorted(shop):
    shop.declare(
        MISTAKE + "@agent(name=input())\n@sequence_member('!!!', 1)\nclass B: ...", "shop/b.py"
    )
    shop.declare("@agent\nclass", "shop/a.py")
    assert shop.errors() == [
        ("NDL001", "shop/a.py", 3),
        ("NDL101", "shop/b.py", 3),
        ("NDL201", "shop/b.py", 5),
        ("NDL114", "shop/b.py", 6),
    ]
    assert [shop.gen(command).exit_code for command in ("generate", "check", "show")] == [2, 2, 2]


def test_warnings_fail_only_when_strict_and_can_be_ignored(shop):
    shop.declare("@agent\nclass Idle: ...", "shop/idle.py")
    assert shop.gen("--strict").exit_code == 2
    assert not (shop.root / OUTPUT).exists()
    assert "shop/idle.py:2:1: NDL303 warning: Idle is in no workflow" in shop.generate().stderr
    assert shop.configure(ignore=["NDL303"]).generate("--strict").stderr == ""


def test_ignored_errors_still_give_a_valid_module(project):
    stages = "".join(f"@sequence_member({name!r}, 1)\n" for name in ("a-b", "a_b", "!!!"))
    project.declare(f"{stages}{MISTAKE}").configure(
        ignore=["NDL101", "NDL113", "NDL114"]
    ).generate()
    assert project.read().count("def create_") == 2


HOSTILE = "a%0A\n::error::x\x1b[31m"


def test_a_users_text_stays_text_in_every_format(project, monkeypatch):
    project.declare(
        f"@agent\n@group_chat_member({HOSTILE!r})\nclass A: ... # \x1b[2J", "shop/a,b.py"
    )
    text = project.gen().stderr
    assert "\x1b" not in text
    assert len(text.splitlines()) == 3

    monkeypatch.setenv("GITHUB_WORKSPACE", str(project.root.parent))
    (annotation,) = project.gen("--output-format", "github").stderr.splitlines()
    assert annotation.startswith("::error file=project/shop/a%2Cb.py,line=3,col=20,title=NDL108::")
    assert "a%250A" in annotation

    (problem,) = json.loads(project.gen("--output-format", "json").stderr)
    assert repr(HOSTILE) in problem["message"]


@pytest.mark.parametrize(("env", "coloured"), [({}, True), ({"NO_COLOR": "1"}, False)])
def test_colour_is_for_terminals(project, env, coloured):
    project.declare(MISTAKE)
    leader, follower = pty.openpty()
    command = [sys.executable, "-m", "needlr_codegen"]
    subprocess.run(command, cwd=project.root, stderr=follower, env=os.environ | env, check=False)
    assert (b"\x1b[" in os.read(leader, 4096)) is coloured
    os.close(leader)
    os.close(follower)


def test_a_removed_working_folder_gets_one_message(project):
    program = "import os; os.mkdir('a'); os.chdir('a'); os.rmdir('../a'); m.run()"
    done = project.python("-c", f"import needlr_codegen.__main__ as m; {program}", "check")
    assert done.returncode == 2
    assert done.stderr.endswith("Error: The working folder has been removed.\n")


def test_usage(project):
    assert project.gen("--version").stdout.startswith("needlr-gen, version 0.")
    assert project.gen().stdout.startswith("No agents found.")
    for arguments in (["chekc"], ["check", "nowhere"], ["--bogus"]):
        assert project.gen(*arguments).exit_code == 2
