"""Which packages a project has, and which of them a PATH selects."""

import shutil
from pathlib import Path

import django
import pytest

from needlr_core import WorkflowFactory
from needlr_core.testing import ScriptedChatClient


def stage(name="Writer", pipeline="news", order=1):
    return f"@agent\n@sequence_member({pipeline!r}, {order})\nclass {name}: ...\n"


def outputs(project):
    found = project.root.rglob("*needlr_generated.py")
    return sorted(path.relative_to(project.root).as_posix() for path in found)


def run_time_stages(package):
    factory = WorkflowFactory(ScriptedChatClient({}), packages=package)
    factory.validate()
    return list(factory.create_sequential_workflow("news").executors)


@pytest.mark.parametrize(
    ("source", "paths", "output", "package"),
    [
        ("shop/agents.py", None, "shop/needlr_generated.py", "shop"),
        ("src/shop/agents/billing.py", None, "src/shop/needlr_generated.py", "shop"),
        ("src/shop/a.py", ["src"], "src/shop/needlr_generated.py", "shop"),
        ("agents.py", None, "agents_needlr_generated.py", "agents"),
        ("src/acme/shop/a.py", None, "src/acme/needlr_generated.py", "acme"),
        ("src/acme/shop/a.py", ["src/acme/shop"], "src/acme/shop/needlr_generated.py", "acme.shop"),
        ("acme/shop/a.py", ["acme/shop"], "acme/shop/needlr_generated.py", "acme.shop"),
        ("src/shop/a.py", ["src/shop/a.py"], "src/shop/a_needlr_generated.py", "shop.a"),
    ],
)
def test_layouts(project, source, paths, output, package):
    project.declare(stage(), source).configure(**({"paths": paths} if paths else {})).generate()
    assert outputs(project) == [output]
    assert run_time_stages(package) == ["Writer"]


def test_a_root_skips_what_is_not_the_projects_own_code(project):
    for folder in ("tests", "docs", "build", "dist", "node_modules", ".hidden", "env", "nested"):
        project.declare(stage(), f"{folder}/agents.py")
    project.write({"env/pyvenv.cfg": "", "nested/pyproject.toml": ""})
    project.generate()
    project.generate("tests/agents.py", "docs", "env/agents.py", "pyproject.toml")
    assert outputs(project) == []
    project.generate("nested")
    assert outputs(project) == ["nested/agents_needlr_generated.py"]


def test_a_path_selects_packages_but_the_rules_see_the_whole_project(project):
    member = "@agent\n@group_chat_member('review')\nclass {}: ..."
    project.declare(member.format("A")).declare(member.format("B"), "audit/agents.py")
    project.declare("@agent\n@handoffs_to('Nobody')\nclass C: ...", "broken/agents.py")
    project.write({"shop/data/notes.txt": ""}).generate("shop/data/notes.txt")
    assert outputs(project) == ["shop/needlr_generated.py"]
    assert [project.gen("check", path).exit_code for path in ("shop", "audit", ".")] == [0, 1, 2]
    assert project.gen("check", str(project.root / "shop"), cwd="..").exit_code == 0


def test_a_workspace_lists_folders_that_are_projects_themselves(project):
    member = "@agent\n@group_chat_member('review')\nclass {}: ..."
    for name in "ab":
        project.declare(member.format(name.upper()), f"packages/{name}/src/{name}/agents.py")
        project.write({f"packages/{name}/pyproject.toml": ""})
    project.configure(paths=["packages/a", "packages/b"]).generate("packages/a/src/a/agents.py")
    assert outputs(project) == ["packages/a/src/a/needlr_generated.py"]


@pytest.mark.parametrize(
    ("arguments", "output"),
    [
        ([], "shop/needlr_generated.py"),
        (["shop"], "shop/needlr_generated.py"),
        (["shop/agents.py"], "shop/agents_needlr_generated.py"),
    ],
)
def test_outside_any_project_a_path_is_itself_the_root_package_or_module(
    project, arguments, output
):
    (project.root / "pyproject.toml").unlink()
    project.declare(stage()).write({"shop/__init__.py": ""}).generate(*arguments)
    assert outputs(project) == [output]


def test_a_package_that_paths_leaves_out_can_still_feed_a_declaration(project):
    project.write(
        {
            "lib/common.py": "from needlr_core import agent as bot, sequence_member as step",
            "lib/shop/__init__.py": "from common import *\n@bot\n@step('news', 1)\nclass A: ...",
        }
    )
    assert project.configure(paths=["lib/shop"]).workflows() == {"news": ["A"]}


@pytest.mark.parametrize("paths", [["."], ["backend"]])
def test_a_plain_folder_that_is_used_as_a_root_is_pointed_out(project, paths):
    project.declare("N = 'news'", "backend/app/names.py")
    project.write({"backend/app/a.py": "from app.names import *\n" + stage()})
    (problem,) = project.configure(paths=paths).problems()
    assert (problem["code"], problem["path"]) == ("NDL004", "backend/app/a.py")
    assert "paths = ['backend/app']" in problem["hint"]
    assert project.configure(paths=["backend/app"]).workflows() == {"news": ["Writer"]}


@pytest.mark.parametrize("other", ["shop.py", "shop/prompt.md", "src/shop.py"])
def test_a_namesake_of_a_package_does_not_hide_it(project, other):
    project.declare(stage(), "src/shop/__init__.py").declare("", other).generate()
    assert outputs(project) == ["src/shop/needlr_generated.py"]


def test_two_packages_with_one_name_are_refused(project):
    project.declare(stage(), "shop/__init__.py").declare(stage("B"), "src/shop/__init__.py")
    result = project.gen()
    assert (result.exit_code, outputs(project)) == (2, [])
    assert "are named shop" in result.stderr


def test_no_generated_module_is_left_over(project):
    project.declare(stage(), "solo.py").declare(stage("Editor", order=2), "src/shop/sub/a.py")
    project.configure(paths=["solo.py", "src/shop/sub"]).generate()
    (project.root / "solo.py").unlink()
    project.configure().declare(stage("Renamed"), "src/shop/sub/a.py").generate()
    assert "def create_" not in project.read("solo_needlr_generated.py")
    assert "Renamed" in project.read("src/shop/sub/needlr_generated.py")


def test_links_are_followed_once_and_loops_not_at_all(project):
    project.declare(stage(), "shop/real/a.py").declare(stage("Linked", order=2), "docs/shared/b.py")
    for link, target in {
        "shop/real/loop": "..",
        "shop/up": "..",
        "shop/alias": "real",
        "shop/shared": "../docs/shared",
        "shop/self": "self",
        "shop/dangling.py": "nowhere.py",
        "here": ".",
    }.items():
        (project.root / link).symlink_to(target)
    assert project.workflows() == {"news": ["Writer", "Linked"]}
    assert run_time_stages("shop") == ["Writer", "Linked"]


@pytest.mark.parametrize(
    ("toml", "line", "problem"),
    [
        ("[tool.needlr]\n\npath = ['shop']", 3, "unknown key 'path'"),
        ("[tool.needlr]\npaths = 'shop'", 2, "list of strings"),
        ("[tool.needlr]\npaths = ['gone']", 2, "does not exist"),
        ("[tool.needlr]\npaths = []", 2, "is empty"),
        ("[tool.needlr]\nexclude = ['shop/old']", 2, "dotted module names"),
        ("[tool.needlr]\nignore = ['NDL999']", 2, "not the code"),
        ("[tool.needlr]\nignore = ['NDL001']", 2, "cannot be ignored"),
        ("[tool]\nneedlr = 1", 2, "must be a table"),
        ("\n[tool.needlr\n", 2, "not valid TOML"),
        (b"\xff\xfe", 1, "not valid TOML"),
        ("a = " + "[" * 100_000, 1, "not valid TOML"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_config_is_refused_at_its_line(project, toml, line, problem):
    project.declare(stage()).write({"pyproject.toml": toml})
    result = project.gen()
    assert result.exit_code == 2
    assert result.stderr.startswith(f"pyproject.toml:{line}:")
    assert problem in result.stderr


def test_inside_a_large_real_package_it_finds_just_the_agents(project):
    only_source = shutil.ignore_patterns("locale", "static", "__pycache__")
    shutil.copytree(Path(django.__file__).parent, project.root / "django", ignore=only_source)
    with (project.root / "django/utils/functional.py").open("a") as much_imported:
        much_imported.write("\nfrom needlr_core import agent, sequence_member as route\n")
    declared = "from ..utils.functional import *\n@agent\n@route('news', {})\nclass {}: ..."
    project.write(
        {
            "django/db/bots.py": declared.format(1, "A"),
            "django/views/bots.py": declared.format(2, "B"),
        }
    )
    assert project.workflows("--strict") == {"news": ["A", "B"]}


def declare_two_packages(project, root, intake):
    project.write({f"{root}/__init__.py": ""})
    project.declare("@agent\n@graph_node('g')\nclass Reader: ...", f"{root}/intake/__init__.py")
    judge = f"from {intake} import Reader\n@agent\n@graph_node('g', after=Reader)\nclass Judge: ..."
    project.declare(judge, f"{root}/review/__init__.py")


@pytest.mark.parametrize("root", [".", "src"])
def test_a_stray_init_file_in_a_source_root_is_named(project, root):
    declare_two_packages(project, root, "intake")
    result = project.gen("generate")
    assert (result.exit_code, outputs(project)) == (2, [])
    assert f"delete {Path(root, '__init__.py')};" in result.stderr
    (project.root / root / "__init__.py").unlink()
    assert project.workflows() == {"g": ["Reader", "Judge"]}


def test_a_project_folder_may_be_a_package(project):
    declare_two_packages(project, ".", "..intake")
    project.declare("from redis import Redis", "redis.py")
    assert project.workflows() == {"g": ["Reader", "Judge"]}


def test_a_project_folder_that_cannot_be_imported_is_a_source_root(project):
    declare_two_packages(project, "my-shop", "intake")
    project.write({"my-shop/pyproject.toml": ""})
    assert project.gen("generate", cwd="my-shop").exit_code == 0
    assert outputs(project) == [
        f"my-shop/{name}/needlr_generated.py" for name in ("intake", "review")
    ]
