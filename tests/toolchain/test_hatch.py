"""The build hook, run by the real Hatchling."""

import tarfile
import zipfile

import pytest

PYPROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "shop"
version = "1"

[tool.hatch.build.hooks.needlr]
"""
STAGE = "@agent\n@sequence_member('news', 1)\nclass Writer: ..."
WHEEL = "[tool.hatch.build.targets.wheel]\n"


def build(project, *arguments, config=""):
    project.write({"pyproject.toml": PYPROJECT + config})
    return project.python("-m", "build", "--no-isolation", *arguments)


def modules_in_wheel(project):
    with zipfile.ZipFile(next(project.root.glob("dist/*.whl"))) as wheel:
        return [name for name in wheel.namelist() if "generated" in name]


@pytest.mark.parametrize(
    ("source", "config", "shipped"),
    [
        ("shop/__init__.py", "", "shop/needlr_generated.py"),
        ("src/shop/__init__.py", "", "shop/needlr_generated.py"),
        ("shop.py", "", "shop_needlr_generated.py"),
        ("acme/shop/a.py", WHEEL + "only-include = ['acme/shop']", "acme/needlr_generated.py"),
    ],
)
def test_a_wheel_has_the_module_even_if_git_ignores_it(project, source, config, shipped):
    project.declare(STAGE, source).write({".gitignore": "*_generated.py"})
    project.declare(STAGE.replace("news", "notes").replace("Writer", "Other"), "unshipped.py")
    done = build(project, "--wheel", config=config)
    assert done.returncode == 0, done.stdout + done.stderr
    assert modules_in_wheel(project) == [shipped]


def test_a_wheel_is_built_from_an_sdist_that_lacks_some_of_the_paths(sample):
    sample.write({"examples/use.py": ""})
    config = "[tool.hatch.build.targets.sdist]\nexclude = ['examples']\n"
    done = build(sample, config=config + "[tool.needlr]\npaths = ['shop', 'examples']")
    assert done.returncode == 0, done.stdout + done.stderr
    assert modules_in_wheel(sample) == ["shop/needlr_generated.py"]


def test_an_sdist_has_the_module_and_no_cached_data(sample):
    sample.generate()
    build(sample, "--sdist")
    with tarfile.open(sample.root / "dist/shop-1.tar.gz") as sdist:
        names = sdist.getnames()
    assert names.count("shop-1/shop/needlr_generated.py") == 1
    assert all(name.endswith(".gitignore") for name in names if ".needlr_cache" in name)


@pytest.mark.parametrize(
    ("source", "config", "problem"),
    [
        ("@agent\n@handoffs_to('Nobody')\nclass A: ...", "", "shop/agents.py:3:14: NDL101"),
        ("@agent\nclass A: ...", "strict = true", "NDL303"),
        (STAGE, "strict = 'false'", "takes one option"),
        (STAGE, "strikt = true", "takes one option"),
    ],
)
def test_a_mistake_fails_the_build(sample, source, config, problem):
    done = build(sample.declare(source), "--wheel", config=config)
    assert done.returncode != 0
    assert problem in done.stdout + done.stderr
    assert not list(sample.root.glob("dist/*"))


def test_the_members_of_a_workspace_are_left_to_their_own_builds(sample):
    sample.write({"libs/desk/pyproject.toml": ""})
    sample.declare("@agent\n@handoffs_to('Nobody')\nclass A: ...", "libs/desk/desk.py")
    done = build(sample, "--wheel", config="[tool.uv.workspace]\nmembers = ['libs/*']")
    assert done.returncode == 0, done.stdout + done.stderr
