"""Users' projects in temporary folders: written, generated, imported and run."""

import contextlib
import importlib
import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from textwrap import dedent

from click.testing import CliRunner

from needlr_codegen.cli.commands import main
from needlr_core import WorkflowFactory
from needlr_core.topology.declarations import Kind
from needlr_core.topology.naming import helper_name

REPOSITORY = Path(__file__).parents[2]
PRELUDE = "from needlr_core import *\n"


class Project:
    def __init__(self, root):
        self.root = root
        self._older_modules = set(sys.modules)
        self.write({"pyproject.toml": ""})

    def write(self, files):
        for name, content in files.items():
            path = self.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        importlib.invalidate_caches()
        return self

    def declare(self, source, path="shop/agents.py"):
        """Write a module with our names imported. Its first line is the file's second."""
        return self.write({path: PRELUDE + dedent(source).lstrip("\n")})

    def configure(self, **settings):
        lines = [f"{key} = {json.dumps(value)}" for key, value in settings.items()]
        return self.write({"pyproject.toml": "\n".join(["[tool.needlr]", *lines, ""])})

    def read(self, name="shop/needlr_generated.py"):
        return (self.root / name).read_text(encoding="utf-8")

    def edit(self, name, old, new):
        text = self.read(name)
        assert old in text
        self.write({name: text.replace(old, new).encode()})

    def gen(self, *arguments, cwd="."):
        with contextlib.chdir(self.root / cwd):
            result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        importlib.invalidate_caches()
        return result

    def generate(self, *arguments):
        result = self.gen("generate", *arguments)
        assert result.exit_code == 0, result.output
        return result

    def problems(self, *arguments):
        return json.loads(self.gen("check", "--output-format=json", *arguments).stderr)

    def errors(self, *arguments):
        """The code, file and line of each error."""
        problems = self.problems(*arguments)
        return [(p["code"], p["path"], p["line"]) for p in problems if p["severity"] == "error"]

    def workflows(self, *arguments):
        """The agent ids of each workflow, as the scanner sees them."""
        result = self.gen("show", "--format=json", *arguments)
        assert result.exit_code == 0, result.output
        shown = json.loads(result.stdout)["workflows"]
        return {each["name"]: [agent["id"] for agent in each["agents"]] for each in shown}

    def python(self, *arguments, env=(), **options):
        """Run Python in a new process, in the project's folder."""
        return subprocess.run(
            [sys.executable, *arguments],
            **{"cwd": self.root, "timeout": 120, **options},
            env={**os.environ, **dict(env)},
            capture_output=True,
            text=True,
            check=False,
        )

    def mypy_output(self):
        if (REPOSITORY / ".mypy_cache").is_dir():  # `make lint` has read the libraries.
            shutil.copytree(REPOSITORY / ".mypy_cache", self.root / ".mypy_cache")
        return self.python("-m", "mypy", "--strict", ".", env={"MYPYPATH": str(REPOSITORY)}).stdout

    def type_errors(self):
        """The file and line of each error that `mypy --strict` finds."""
        errors = [line.split(":") for line in self.mypy_output().splitlines() if ": error:" in line]
        return {(path, int(line)) for path, line, *_ in errors}

    def forget_modules(self):
        for name in sys.modules.keys() - self._older_modules:
            if self._holds(sys.modules[name]):
                del sys.modules[name]
        importlib.invalidate_caches()

    def _holds(self, module):
        names = getattr(module, "__dict__", {})
        return str(self.root) in str(names.get("__file__") or names.get("__path__"))

    @contextlib.contextmanager
    def importable(self):
        before = sys.path[:], sys.dont_write_bytecode
        sys.path[:0] = [str(self.root), str(self.root / "src")]
        sys.dont_write_bytecode = True  # Bytecode is dated by the second, and tests edit faster.
        try:
            yield self
        finally:
            self.forget_modules()
            sys.path[:], sys.dont_write_bytecode = before


class App:
    """Declared agents, whose workflows come from the generated helpers or by reflection."""

    def __init__(self, project=None):
        self.project = project
        self.module = importlib.import_module("shop.agents")
        self.generated = importlib.util.find_spec("shop.needlr_generated") is not None

    @classmethod
    def declare(cls, project, source, *, generated):
        project.write({"shop/__init__.py": ""}).declare(source)
        if generated:
            project.generate()
        return cls(project)

    def handoff(self, initial, client, **options):
        return self._create(Kind.HANDOFF, initial, client, options)

    def chat(self, name, client, **options):
        return self._create(Kind.GROUP_CHAT, name, client, options)

    def pipeline(self, name, client, **options):
        return self._create(Kind.SEQUENTIAL, name, client, options)

    def graph(self, name, client, **options):
        return self._create(Kind.GRAPH, name, client, options)

    def delegation(self, caller, client, **options):
        return self._create(Kind.DELEGATION, caller, client, options)

    def _create(self, kind, name, client, options):
        is_factory = isinstance(client, WorkflowFactory)
        factory = client if is_factory else WorkflowFactory(client, packages=["shop"])
        if self.generated:
            helpers = importlib.import_module("shop.needlr_generated")
            return getattr(helpers, helper_name(kind, name))(factory, **options)
        return getattr(factory, f"create_{kind}_workflow")(name, **options)
