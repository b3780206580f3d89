import shutil
import subprocess

import pytest

from tests.support.projects import REPOSITORY


@pytest.fixture(scope="session")
def git():
    def run(folder, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
        return subprocess.check_output(command, cwd=folder, text=True).strip()

    return run


@pytest.fixture
def release(tmp_path, git):
    """This checkout as it stands, in a git repository of its own."""
    folder = tmp_path / "release"
    for package in ("needlr_core", "needlr_codegen"):
        ignore = shutil.ignore_patterns("__pycache__")
        shutil.copytree(REPOSITORY / package, folder / package, ignore=ignore)
    for name in ("pyproject.toml", "README.md", ".pre-commit-hooks.yaml"):
        shutil.copy(REPOSITORY / name, folder)
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Release")
    return folder


@pytest.fixture
def sample(project):
    source = "@agent\n@sequence_member('news', 1)\nclass Writer: ..."
    return project.write({"shop/__init__.py": ""}).declare(source)
