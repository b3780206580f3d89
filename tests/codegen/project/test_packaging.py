"""Source roots and workspace members, as a project names them to its other tools."""

import pytest

from needlr_core import WorkflowFactory
from needlr_core.testing import ScriptedChatClient
from tests.codegen.project.test_layouts import outputs, run_time_stages, stage

WORKSPACE = "[tool.uv.workspace]\nmembers = ['libs/*']\nexclude = ['libs/old']\n"
BROKEN = "@agent\n@handoffs_to('Nobody')\nclass Front: ..."
DJANGO = "from django.core.management import execute_from_command_line\n"


def declare_shop(project, folder):
    """A package that can be read only if it is known as `shop`."""
    project.write({f"{folder}/__init__.py": "", f"{folder}/names.py": "FIRST = 1"})
    project.declare("from shop.names import FIRST\n" + stage(order="FIRST"), f"{folder}/a.py")


@pytest.mark.parametrize("root", ["lib", "my-lib", "backend/lib"])
@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("pyproject.toml", "[tool.setuptools]\npackage-dir = {'' = 'ROOT'}"),
        ("pyproject.toml", "[tool.setuptools.packages.find]\nwhere = ['ROOT']"),
        ("pyproject.toml", "[tool.hatch.build.targets.wheel]\npackages = ['ROOT/shop']"),
        ("pyproject.toml", "[tool.hatch.build]\nsources = {'ROOT' = ''}"),
        ("pyproject.toml", "[tool.poetry]\npackages = [{include = 'shop', from = 'ROOT'}]"),
        ("pyproject.toml", "[tool.uv.build-backend]\nmodule-root = 'ROOT'"),
        ("setup.cfg", "[options]\npackage_dir =\n  = ROOT"),
        ("setup.cfg", "\ufeff[options]\npackage_dir =\n  = ROOT"),
        ("hatch.toml", "[build.targets.wheel]\npackages = ['ROOT/shop']"),
    ],
)
def test_a_root_that_a_build_tool_names(project, root, file, text):
    declare_shop(project, f"{root}/shop")
    project.write({file: text.replace("ROOT", root)}).generate("--strict")
    assert outputs(project) == [f"{root}/shop/needlr_generated.py"]
    project.generate("--strict", f"{root}/shop/a.py")


def test_a_folder_that_is_installed_under_another_name(project):
    declare_shop(project, "code")
    project.write({"pyproject.toml": "[tool.setuptools.package-dir]\nshop = 'code'"})
    assert project.workflows("--strict") == {"news": ["Writer"]}


def test_settings_of_other_tools_that_make_no_sense_are_passed_over(project):
    toml = "[tool]\npoetry.packages = [1]\nhatch = 2\nuv.workspace.members = [3, '']"
    project.declare(stage()).write({"pyproject.toml": toml, "setup.cfg": "["}).generate("--strict")
    assert outputs(project) == ["shop/needlr_generated.py"]


@pytest.mark.parametrize("site", ["mysite", "my-site", "src/mysite"])
def test_a_django_app_gets_its_own_module(project, site):
    declare_shop(project, f"{site}/shop")
    project.write({f"{site}/manage.py": DJANGO}).generate("--strict")
    assert outputs(project) == [f"{site}/shop/needlr_generated.py"]


def test_a_guess_is_pointed_out_until_it_is_accepted(project):
    project.declare(stage(), "backend/app/__init__.py")
    assert project.gen("generate", "--strict").exit_code == 2
    assert "paths = ['backend/app']" in project.generate().stderr
    assert project.gen("check", "--strict").exit_code == 0


def test_an_old_generated_module_does_not_decide_the_layout(project):
    project.declare(stage(), "mysite/polls/__init__.py").generate()
    project.write({"mysite/manage.py": DJANGO}).generate()
    assert "mysite/polls/needlr_generated.py" in outputs(project)


@pytest.mark.parametrize(
    "toml", [WORKSPACE, "[tool.hatch.envs.default.workspace]\nmembers = [{path = 'libs/desk'}]"]
)
def test_a_workspace_root_covers_its_members(project, toml):
    project.write({"pyproject.toml": toml})
    for name in ("desk", "old"):
        project.write({f"libs/{name}/pyproject.toml": ""})
        project.declare(BROKEN, f"libs/{name}/src/{name}/__init__.py")
    for paths in ([], ["."], ["libs"]):
        assert project.errors(*paths) == [("NDL101", "libs/desk/src/desk/__init__.py", 3)]
    project.declare(stage(), "libs/desk/src/desk/__init__.py").generate()
    assert outputs(project) == ["libs/desk/src/desk/needlr_generated.py"]


@pytest.fixture
def corp(project, monkeypatch):
    for order, name in enumerate(("intake", "audit")):
        project.write({f"libs/{name}/pyproject.toml": ""})
        project.declare(
            stage(name.title(), order=order), f"libs/{name}/src/corp/{name}/__init__.py"
        )
        monkeypatch.syspath_prepend(project.root / f"libs/{name}/src")
    return project


@pytest.mark.parametrize("settings", ["", "[tool.needlr]\npaths = ['libs/intake', 'libs/audit']"])
def test_members_that_share_a_namespace_do_not_share_a_module(corp, settings):
    corp.write({"pyproject.toml": WORKSPACE + settings}).generate()
    assert outputs(corp) == [
        f"libs/{name}/src/corp/{name}/needlr_generated.py" for name in ("audit", "intake")
    ]
    assert corp.gen("check", cwd="libs/audit").exit_code == 0
    assert run_time_stages("corp") == ["Intake", "Audit"]


def test_a_namespace_with_a_generated_module_in_each_part_keeps_every_stage(corp):
    corp.write({"libs/intake/src/corp/legacy.py": "raise SystemExit"})
    corp.write({"libs/intake/pyproject.toml": "[tool.needlr]\nexclude = ['corp.legacy']"})
    corp.generate("libs/intake", "libs/audit")
    assert outputs(corp)[0] == "libs/audit/src/corp/needlr_generated.py"
    factory = WorkflowFactory(ScriptedChatClient({}), packages="corp")
    assert list(factory.create_sequential_workflow("news").executors) == ["Intake", "Audit"]


def test_a_hatch_source_comes_before_the_parent_of_a_package(project):
    toml = "[tool.hatch.build]\nsources = ['src']\npackages = ['src/corp/desk']"
    project.write({"pyproject.toml": toml, "src/corp/desk/names.py": "FIRST = 1"})
    source = "from corp.desk.names import FIRST\n" + stage(order="FIRST")
    assert project.declare(source, "src/corp/desk/a.py").workflows() == {"news": ["Writer"]}


COMMON = """
from needlr_core import agent, sequence_member as step
NEWS = "news"
@agent
@step("own", 1)
class Real: ...
Billing = Real
def __getattr__(name): ...
"""


@pytest.mark.parametrize(
    "toml",
    [
        "[project]\ndependencies = ['Our_Common[all]>=1']",
        "[project]\ndependencies = ['middle']",
        "[tool.uv.sources]\ncommon = {path = '../common'}",
        "[tool.poetry.dependencies]\ncommon = {path = '../common', develop = true}",
    ],
)
def test_decorators_and_constants_may_come_from_a_local_dependency(project, toml):
    project.write(
        {
            "pyproject.toml": WORKSPACE,
            "libs/common/pyproject.toml": "[project]\nname = 'our-common'",
            "libs/common/src/common/__init__.py": COMMON,
            "libs/middle/pyproject.toml": "project = {name='middle', dependencies=['our.common']}",
            "libs/desk/pyproject.toml": toml,
            "libs/desk/desk/b.py": "from common import *\n@agent\n@step(NEWS, 2)\nclass B: ...",
        }
    )
    targets = "from common import Billing, Lazy\n@handoffs_to(Billing)\n@handoffs_to(Lazy)\n"
    project.declare(targets + stage("A"), "libs/desk/desk/a.py").generate("libs/desk")
    assert project.workflows("libs/desk") == {"A": ["A", "Billing", "Lazy"], "news": ["A", "B"]}
    assert outputs(project) == ["libs/desk/desk/needlr_generated.py"]
    project.edit("libs/common/src/common/__init__.py", '"news"', '"sport"')
    assert project.gen("check", cwd="libs/desk").exit_code == 1


@pytest.mark.parametrize("pattern", ["example", "example.*", "example.app", "*.app.a", "app"])
def test_a_package_in_a_root_can_be_excluded_by_its_folders(project, pattern):
    project.write({"example/manage.py": DJANGO}).declare(stage("Demo"), "example/app/a.py")
    assert project.declare(stage()).configure(exclude=[pattern]).workflows() == {"news": ["Writer"]}


def test_excluding_a_django_site_package_keeps_the_apps_beside_it(project):
    project.write({"site1/manage.py": DJANGO}).declare(stage(), "site1/polls/a.py")
    project.declare(stage("Demo"), "site1/site1/a.py")
    assert project.configure(exclude=["site1"]).workflows() == {"news": ["Writer"]}


def test_a_listed_package_can_be_imported_by_its_own_name(project):
    declare_shop(project, "backend/apps/shop")
    project.write({"backend/manage.py": DJANGO}).configure(paths=["backend/apps/shop"])
    assert project.workflows("--strict") == {"news": ["Writer"]}


def test_tests_stay_unread_even_if_a_build_tool_names_them(project):
    project.write({"pyproject.toml": "[tool.setuptools.packages.find]\nwhere = ['.', 'tests']"})
    project.declare(stage()).declare(stage("Fake"), "tests/fakes.py")
    assert project.workflows() == {"news": ["Writer"]}


def test_a_renamed_folder_gets_its_own_generated_module(project):
    project.declare(stage(), "src/a.py").generate()
    project.write({"pyproject.toml": "[tool.setuptools.package-dir]\nshop = 'src'"}).generate()
    assert "def create_news" in project.read("src/needlr_generated.py")


def test_a_uv_source_may_be_a_list(project):
    sources = "[{path = '../common', marker = \"os_name == 'posix'\"}, {index = 'other'}]"
    project.write(
        {
            "common/pyproject.toml": "[project]\nname = 'common'",
            "common/common/__init__.py": "FIRST = 1",
            "app/pyproject.toml": f"[tool.uv.sources]\ncommon = {sources}",
        }
    )
    project.declare("from common import FIRST\n" + stage(order="FIRST"), "app/shop/__init__.py")
    assert project.gen("generate", cwd="app").exit_code == 0
    assert outputs(project) == ["app/shop/needlr_generated.py"]


def test_a_broken_hatch_file_is_reported(project):
    project.declare(stage()).write({"hatch.toml": "[build\n"})
    assert [(path, line) for _, path, line in project.errors()] == [("hatch.toml", 1)]


def test_an_installed_name_may_be_longer_than_the_path(project):
    name = ".".join("a" * (len(project.root.parts) + 2))
    project.declare(stage(), "lib/a.py")
    project.write({"pyproject.toml": f"[tool.setuptools]\npackage-dir = {{'{name}' = 'lib'}}"})
    assert project.workflows() == {"news": ["Writer"]}
