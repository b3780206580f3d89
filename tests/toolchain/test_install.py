"""Installed outside the checkout. Only the dependencies come from the tests' environment."""

import pytest

RUN = """
import asyncio, needlr_core
from needlr_core.testing import ScriptedChatClient
from shop.needlr_generated import create_news_sequential_workflow as create

factory = needlr_core.WorkflowFactory(ScriptedChatClient({"Writer": ["Hello."]}), packages="shop")
print(asyncio.run(needlr_core.run_workflow(create(factory), "Hi")).text, needlr_core.__file__)
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_generates_and_runs(sample, release, tmp_path, source):
    requirement, site = f"needlr-agents @ git+{release.as_uri()}", tmp_path / "site"
    if source == "wheel":  # By way of the sdist.
        sample.python("-m", "build", "--no-isolation", cwd=release)
        (requirement,) = release.glob("dist/*.whl")
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    done = sample.python("-m", "pip", "install", *offline, "--target", site, requirement)
    assert done.returncode == 0, done.stderr

    env = {"PYTHONPATH": str(site)}
    assert sample.python(site / "bin/needlr-gen", env=env).returncode == 0
    assert sample.python("-c", RUN, env=env).stdout.startswith(f"Hello. {site}")
    assert sample.python(site / "bin/needlr-gen", "init", "desk", env=env).returncode == 0
    assert len(list(site.glob("needlr_*/py.typed"))) == 2
    page = "needlr_core/web/page/*.*"
    assert {path.name for path in site.glob(page)} == {path.name for path in release.glob(page)}
