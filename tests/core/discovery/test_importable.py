"""The factory finds what Python can import, however the program is stored or started."""

import compileall
import importlib
import pkgutil
import shutil
import sys
import zipfile

import pytest

from needlr_core import WorkflowFactory
from needlr_core.testing import ScriptedChatClient
from tests.codegen.project.test_layouts import run_time_stages, stage


@pytest.fixture
def press(project):
    project.write({"press/__init__.py": ""}).declare(stage("Write"), "press/write.py")
    return project.declare(stage("Vet", order=2), "press/legal/deep/vet.py")


def leave_only_bytecode(folder):
    compileall.compile_dir(folder, legacy=True, quiet=1)
    for path in list(folder.rglob("*.py")):
        path.unlink()
    importlib.invalidate_caches()


@pytest.mark.parametrize("generated", [False, True])
@pytest.mark.parametrize("form", ["zip", "bytecode", "zipped bytecode"])
def test_a_stored_package_gives_the_same_workflow(press, monkeypatch, form, generated):
    if generated:
        press.generate()
    if "bytecode" in form:
        leave_only_bytecode(press.root / "press")
    if "zip" in form:
        archive = shutil.make_archive(press.root / "app", "zip", press.root, "press")
        shutil.rmtree(press.root / "press")
        monkeypatch.syspath_prepend(archive)
    assert run_time_stages("press") == ["Write", "Vet"]


def test_files_that_are_not_for_this_python_are_passed_over(press):
    press.write({"press/old.pyc": b"\x03\xf3\r\n", "press/libfast.so": b""})
    assert run_time_stages("press") == ["Write", "Vet"]


@pytest.mark.skipif(sys.version_info >= (3, 14), reason="Python can import such a folder")
def test_a_zipped_stage_that_python_cannot_reach_is_an_error(press, monkeypatch):
    with zipfile.ZipFile(press.root / "app.zip", "w") as archive:  # With no entries for folders.
        for path in press.root.glob("press/**/*.py"):
            archive.write(path, path.relative_to(press.root))
    monkeypatch.syspath_prepend(press.root / "app.zip")
    with pytest.raises(ModuleNotFoundError, match=r"press\.legal"):
        run_time_stages("press")


def test_a_frozen_package_with_a_folder_for_its_data(project, monkeypatch):
    """As in PyInstaller, only the finder of the package's folder knows its modules."""
    project.write({"press/__init__.py": "", "press/prompt.txt": ""})
    project.declare(stage(), "archive/write.py")
    finder = pkgutil.get_importer(str(project.root / "archive"))
    monkeypatch.setitem(sys.path_importer_cache, str(project.root / "press"), finder)
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    assert run_time_stages("press") == ["Writer"]


@pytest.mark.parametrize(
    ("command", "generated"), [(["-m", "desk.main"], False), (["desk/main.py"], True)]
)
def test_a_module_that_runs_as_a_script_can_be_handed_back_to(project, command, generated):
    project.write({"desk/__init__.py": ""})
    project.declare("@agent\n@handoffs_to('Front')\nclass Expert: ...", "desk/experts.py")
    main = """
        from needlr_core.testing import ScriptedChatClient
        @agent
        @handoffs_to("Expert")
        class Front: ...
        if __name__ == "__main__":
            factory = WorkflowFactory(ScriptedChatClient({}), packages="desk")
            factory.validate()
            print(*factory.create_handoff_workflow(Front).executors)
        """
    project.declare(main, "desk/main.py")
    if generated:
        project.generate()
    done = project.python(*command, env={"PYTHONPATH": str(project.root)})
    assert done.stdout.split() == ["Front", "Expert"], done.stderr
    assert "Stale" not in done.stderr


def test_a_reloaded_module_changes_the_workflow(press):
    factory = WorkflowFactory(ScriptedChatClient({}), packages="press")
    for _ in range(2):
        assert list(factory.create_sequential_workflow("news").executors) == ["Write", "Vet"]
    press.declare(stage("Write", order=3), "press/write.py")
    importlib.reload(sys.modules["press.write"])
    assert list(factory.create_sequential_workflow("news").executors) == ["Vet", "Write"]
