"""`needlr-gen init`, and the project that it makes."""

import errno
import importlib
from pathlib import Path

import pytest

from needlr_core import run_workflow
from tests.support.openai_server import API_KEY, Call, OpenAIServer

LONGEST = "My-" + "x" * 37


def init(project, name="desk"):
    result = project.gen("init", name)
    assert result.exit_code == 0, result.output
    return project.root / name


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def ask(project, monkeypatch):
    """Runs a new project's workflow on its own factory, with only the given variables set."""
    monkeypatch.syspath_prepend(init(project))

    async def ask(**variables):
        for name in ("OPENAI_BASE_URL", "OPENAI_API_KEY", "OPENAI_MODEL"):
            monkeypatch.delenv(name, raising=False)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        factory = importlib.import_module("desk.factory").create_factory()
        helpers = importlib.import_module("desk.needlr_generated")
        return await run_workflow(helpers.create_triage_handoff_workflow(factory), "Hello")

    return ask


def test_the_settings_of_a_project_around_it_do_not_count(project):
    project.configure(paths=["missing"])
    assert (init(project) / "desk/needlr_generated.py").exists()


@pytest.mark.parametrize("name", ["a", LONGEST])
def test_the_project_passes_its_checks(project, name):
    folder = init(project, name)
    assert project.gen("check", "--strict", cwd=name).stdout == "1 generated module is fresh.\n"
    for arguments in (["check"], ["format", "--check"]):
        done = project.python("-m", "ruff", *arguments, cwd=folder)
        assert done.returncode == 0, done.stdout


def test_the_project_passes_its_own_test(project):
    done = project.python("-m", "pytest", cwd=init(project, "Help-Desk"))
    assert "1 passed" in done.stdout, done.stdout
    assert "TOTAL 1 0 100%" in " ".join(done.stdout.split())


def test_it_lists_every_file_that_it_wrote(project):
    lines = project.gen("init", "desk").stdout.splitlines()
    listed = {project.root / line.removeprefix("Wrote ") for line in lines if "Wrote" in line}
    assert listed == {path for path in project.root.glob("desk/**/*") if path.is_file()}
    assert project.root / "desk/desk/needlr_generated.py" in listed


def test_ruff_allows_a_graphs_defaults(project):
    folder = init(project)
    source = (
        "from needlr_core import sent_back\n\n\ndef head(notes: list[str] = sent_back()): ...\n"
    )
    project.write({"desk/desk/graph.py": source})
    done = project.python("-m", "ruff", "check", cwd=folder)
    assert done.returncode == 0, done.stdout


async def test_with_no_key_it_says_that_it_uses_no_real_model(ask, capsys):
    assert (await ask()).text == "Invoice 7: 40 euros, charged twice."
    notice = "No real model is used. To use one, set OPENAI_API_KEY and OPENAI_MODEL.\n"
    assert capsys.readouterr() == ("", notice)


async def test_it_names_the_variable_that_is_missing(ask, capsys):
    with OpenAIServer([]) as model:
        await ask(OPENAI_BASE_URL=model.url, OPENAI_API_KEY=API_KEY, OPENAI_MODEL="")
    assert capsys.readouterr().err.endswith("set OPENAI_MODEL.\n")
    assert model.requests == []


@pytest.mark.parametrize("key", [API_KEY, ""])
async def test_it_uses_the_model_that_is_set(ask, capsys, key):
    with OpenAIServer([Call("handoff_to_billing"), "From the server."]) as model:
        result = await ask(OPENAI_BASE_URL=model.url, OPENAI_API_KEY=key, OPENAI_MODEL="small")
    assert result.text == "From the server."
    assert {request["model"] for request in model.requests} == {"small"}
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("kind", ["project", "empty folder", "file", "broken link"])
def test_it_overwrites_nothing(project, kind):
    path = project.root / "desk"
    {
        "project": lambda: project.write({"desk/pyproject.toml": "# Mine"}),
        "empty folder": path.mkdir,
        "file": lambda: path.write_text("Mine"),
        "broken link": lambda: path.symlink_to(project.root / "gone"),
    }[kind]()
    before = contents(project.root)
    result = project.gen("init", "desk")
    assert (result.exit_code, contents(project.root)) == (2, before)
    assert "desk already exists" in result.stderr


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        *[(name, "it is a path") for name in (".", "a/b", "a\\b")],
        *[(name, "start with a letter") for name in ("", "2d", "a b", "a.b", "a-", "é", "a\n")],
        ('a"\x1b[2J', "start with a letter"),
        (LONGEST + "x", "more than 40"),
        ("Class", "keyword"),
        *[(name, "as a package") for name in ("tests", "src")],
        *[(name, "already uses") for name in ("json", "needlr-core", "needlr-agents", "uvicorn")],
    ],
)
def test_a_bad_name_is_refused(project, name, reason):
    before = contents(project.root)
    result = project.gen("init", name)
    assert (result.exit_code, contents(project.root)) == (2, before)
    assert result.stderr.startswith("Error: A project cannot be named")
    assert reason in result.stderr
    assert result.stderr[:-1].isprintable()


def test_a_full_disk_leaves_no_half_project(project, monkeypatch):
    def refuse(path, *arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    monkeypatch.setattr(Path, "write_text", refuse)
    result = project.gen("init", "desk")
    assert result.exit_code == 2
    assert "No space left on device" in result.stderr
    assert not (project.root / "desk").exists()
