"""The cache never changes an answer."""

import json
import os
import shutil
import subprocess

import pytest

from tests.support.projects import REPOSITORY

FILES = {
    "shop/__init__.py": "",
    "shop/kit.py": "from needlr_core import agent, sequence_member as step\n",
    "shop/names.py": "NAME = 'news'\n",
    "shop/agents.py": (
        "from .kit import *\nfrom .names import NAME\n@agent\n@step(NAME, 1)\nclass Writer: ...\n"
    ),
}
HEAVY_IMPORTS = """
import atexit, sys
HEAVY = {"needlr_codegen.scan.analysis", "jinja2"}
atexit.register(lambda: print(sorted(HEAVY & sys.modules.keys())))
from needlr_codegen.cli.commands import main
main()
"""


@pytest.fixture
def warm(project):
    project.write(FILES).generate()
    return project


def cache_files(project):
    found = [path for path in (project.root / ".needlr_cache").rglob("*") if path.is_file()]
    return [path for path in found if path.name != ".gitignore"]


def answer(project, *options):
    result = project.gen("check", *options)
    return result.exit_code, result.output


def heavy_imports(project, **options):
    return project.python("-c", HEAVY_IMPORTS, "check", **options).stdout.splitlines()[-1]


def edit_keeping_size_and_time(project):
    path = project.root / "shop/names.py"
    before = path.stat()
    project.edit("shop/names.py", "news", "wire")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


CHANGES = {
    "re-export": lambda p: p.edit("shop/kit.py", "sequence_member", "group_chat_member"),
    "constant": edit_keeping_size_and_time,
    "rename": lambda p: (p.root / "shop/agents.py").rename(p.root / "shop/bots.py"),
    "deletion": lambda p: (p.root / "shop/names.py").unlink(),
    "shadowing package": lambda p: p.write({"shop/names/__init__.py": "NAME = 'wire'"}),
    "config": lambda p: p.configure(exclude=["shop.agents"]),
    "output": lambda p: p.edit("shop/needlr_generated.py", '"news"', '"wire"'),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_every_change_is_seen(warm, change):
    change(warm)
    expected = answer(warm, "--no-cache")
    assert expected[0] != 0
    assert answer(warm) == answer(warm) == expected


def test_an_unchanged_project_needs_neither_the_parser_nor_the_templates(warm):
    assert heavy_imports(warm) == "[]"


def test_an_edit_that_changes_no_declaration_renders_nothing(warm):
    warm.write({"shop/agents.py": warm.read("shop/agents.py") + "\nLIMIT = 3\n"})
    assert heavy_imports(warm) == "['needlr_codegen.scan.analysis']"


def test_a_package_that_begins_to_use_a_decorator_is_searched_again(warm):
    warm.write({"shop/dsl.py": "from needlr_core import agent", "other/__init__.py": "x = 1"})
    before = answer(warm)
    warm.write({"other/__init__.py": "from shop.dsl import agent\n@agent\nclass Lone: ..."})
    assert answer(warm) == answer(warm, "--no-cache") != before


def test_an_upgrade_empties_it(warm, tmp_path):
    for package in ("needlr_core", "needlr_codegen"):
        shutil.copytree(REPOSITORY / package, tmp_path / "upgraded" / package)
    env = {"PYTHONPATH": str(tmp_path / "upgraded")}
    assert heavy_imports(warm, env=env) == "[]"
    with (tmp_path / "upgraded/needlr_core/topology/naming.py").open("a") as source:
        source.write("# Changed.\n")
    assert heavy_imports(warm, env=env) == "['jinja2', 'needlr_codegen.scan.analysis']"


def test_every_module_that_takes_part_in_a_result_can_empty_it(project):
    program = """
import sys
from needlr_codegen.generate.generation import plan
from needlr_codegen.project.cache import _program_files
import needlr_codegen.scan.parse.worker
assert plan([], use_cache=False).changes
used = {each.__file__ for name, each in sys.modules.items() if name.startswith("needlr_")}
print(used - set(_program_files()))
"""
    assert project.write(FILES).python("-c", program).stdout == "set()\n"


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:-9], lambda data: data.replace(b"news", b"wire")],
    ids=["emptied", "cut short", "altered"],
)
def test_a_damaged_cache_is_passed_over(warm, damage):
    assert cache_files(warm)
    for path in cache_files(warm):
        path.write_bytes(damage(path.read_bytes()))
    assert answer(warm)[0] == 0


def test_a_cache_that_cannot_be_written_is_passed_over(project):
    project.write({**FILES, ".needlr_cache": "a file, which not even root can write into"})
    project.generate()
    assert answer(project)[0] == 0


def test_it_is_plain_data_that_git_ignores(warm):
    assert all(json.loads(path.read_bytes().partition(b"\n")[2]) for path in cache_files(warm))
    subprocess.run(["git", "init", "-q"], cwd=warm.root, check=True)
    status = subprocess.check_output(["git", "status", "--porcelain"], cwd=warm.root, text=True)
    assert status.split() == ["??", "pyproject.toml", "??", "shop/"]


def test_no_cache_writes_none(project):
    project.write(FILES).generate("--no-cache")
    assert not (project.root / ".needlr_cache").exists()
