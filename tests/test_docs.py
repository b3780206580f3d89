"""The code blocks of the README and the docs.

A block whose first line is `# <path>` is a file, or in a `diff` block a change to that file. A
`console` block is run, with `...` for any text. The other Python blocks of a page are one program,
whose output is its `text` blocks. Each page starts from the README's project, apart from the
tutorial, which starts from an empty folder.
"""

import doctest
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.openai_server import API_KEY, OpenAIServer
from tests.support.projects import REPOSITORY
from tests.support.temporal import TemporalServer

README = REPOSITORY / "README.md"
TUTORIAL = REPOSITORY / "docs/tutorial.md"
PAGES = [README, *sorted(REPOSITORY.glob("docs/*.md"))]
# The rules' examples have tests of their own.
RUNNABLE = [
    page
    for page in PAGES
    if re.search("```(python|console)", page.read_text())
    and page.stem not in ("rules", "temporal", "tutorial")
]
WITH_TOP_LEVEL_AWAIT = """
import ast, asyncio, sys
sys.path.insert(0, "")
if started := eval(compile(sys.argv[1], "page", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)):
    asyncio.run(started)
"""


def blocks_of(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def write_if_file(project, block):
    if named := re.match(r"# (\S+)\n", block):
        project.write({named[1]: block.encode()})
    return named


def apply_diff(project, block):
    """A line of `@@` stands between two changes."""
    name, changes = block.removeprefix("# ").split("\n", 1)
    for change in changes.split("@@\n"):
        lines = change.splitlines()
        old, new = ("".join(f"{x[1:]}\n" for x in lines if x[:1] != sign) for sign in "+-")
        assert project.read(name).count(old) == 1, old
        project.edit(name, old, new)


def run_console(project, block):
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    for step in re.split(r"^\$ ", block, flags=re.MULTILINE)[1:]:
        command, expected = step.split("\n", 1)
        if command.startswith("cd "):
            project.root /= command.removeprefix("cd ")
            continue
        done = subprocess.run(
            shlex.split(command),
            cwd=project.root,
            env=env,
            input="",
            capture_output=True,
            text=True,
            check=False,
        )
        output = done.stdout + done.stderr
        assert doctest.OutputChecker().check_output(expected, output, doctest.ELLIPSIS), output


def follow(project, page, env):
    if page not in (README, TUTORIAL):
        agents = next(block for language, block in blocks_of(README) if language == "python")
        write_if_file(project, agents)
        project.generate()
    program = printed = ""
    for language, block in blocks_of(page):
        if language == "console":
            run_console(project, block)
        elif language == "diff":
            apply_diff(project, block)
        elif language == "text":
            printed += block
        elif not write_if_file(project, block) and language == "python":
            program += block
    done = project.python("-c", WITH_TOP_LEVEL_AWAIT, program, env=env)
    assert (done.returncode, done.stdout) == (0, printed), done.stderr


@pytest.mark.parametrize("page", RUNNABLE, ids=lambda page: page.stem)
def test_the_examples_run(project, page):
    with OpenAIServer(lambda body: '{"approved": true}') as model:
        env = {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": API_KEY, "OPENAI_MODEL": "test"}
        follow(project, page, env)


def test_the_tutorial_runs_from_an_empty_folder(project):
    (project.root / "pyproject.toml").unlink()
    follow(project, TUTORIAL, {})


@pytest.mark.temporal
def test_the_temporal_examples_run(project, tmp_path):
    with TemporalServer(tmp_path) as server:
        env = {"TEMPORAL_ADDRESS": server.address, "TEMPORAL_CONFIG_FILE": os.devnull}
        follow(project, REPOSITORY / "docs/temporal.md", env)


def test_the_diagram_of_tools_is_the_real_one(project):
    blocks = blocks_of(REPOSITORY / "docs/diagrams.md")
    for _, block in blocks:
        write_if_file(project, block)
    assert dict(blocks)["mermaid"] in project.gen("show", "--format=mermaid").stdout


def anchor_of(heading):
    """As GitHub makes it, with no punctuation."""
    return re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")


def prose_of(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links_of(page):
    """The file and the anchor of each link or picture that stays in the repository."""
    for target in re.findall(r'(?:\]\(|src=")([^)":]+)[)"]', prose_of(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page, anchor


def anchors_of(page):
    return [anchor_of(heading) for heading in re.findall(r"(?m)^#+ (.*)", prose_of(page))]


def test_every_link_leads_somewhere():
    broken = [
        (page.name, target.name, anchor)
        for page in PAGES
        for target, anchor in links_of(page)
        if not target.exists() or (anchor and anchor not in anchors_of(target))
    ]
    assert not broken


def test_the_readme_links_to_every_page():
    assert set(PAGES) - {target for target, _ in links_of(README)} == {README}
