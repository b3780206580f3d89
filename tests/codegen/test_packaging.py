"""Source roots and workspace members, as a project names them to its other tools."""

import pytest

from needlr_core import WorkflowFactory
from needlr_core.testing import ScriptedChatClient
from tests.codegen.test_layouts import outputs, run_time_stages, stage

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


def test_a_generated_module_stays_where_it_is(project):
    project.declare(stage(), "mysite/polls/__init__.py").generate()
    assert "NDL306" in project.write({"mysite/manage.py": DJANGO}).generate().stderr
    assert outputs(project) == ["mysite/needlr_generated.py"]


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
