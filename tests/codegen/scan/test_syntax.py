"""The scanner reads Python as people write it, also when it is newer than the Python that runs."""

import json
import os

import pytest

from tests.codegen.project.test_layouts import stage
from tests.support.projects import REPOSITORY


@pytest.mark.parametrize(
    "source",
    [
        "hook = print if __debug__ else(lambda *_: None)",
        'def ask(topic):\n    return t"Write about {topic}. " t"Be brief."',
        'PROMPT = t"a" rt"\\d{1!r:>{2}}" T"c"',
        "try: ...\nexcept OSError, ValueError: ...",
        "try: ...\nexcept* OSError, ValueError: ...",
        "type Rows[T = int, *Ts = *tuple[int], **P = [int]] = list[T]",
        'TITLE = f"{"a" + f"{1 # one\n}"}"',
        "def later(value: NotYetDefined) -> NorThis: ...",
    ],
)
def test_valid_syntax_is_read(project, source):
    project.declare(f"{source}\n{stage()}")
    assert project.workflows() == {"news": ["Writer"]}


def test_a_template_string_is_no_name(project):
    project.declare('@agent\n@sequence_member(t"ne" t"ws", 1)\nclass Writer: ...')
    assert project.errors() == [("NDL201", "shop/agents.py", 3)]


def test_valid_python_that_the_parser_lacks_is_not_called_a_syntax_error(project):
    project.declare(f"(count): int = 1\n{stage()}")
    assert [code for code, *_ in project.errors()] == ["NDL002"]


@pytest.mark.parametrize(
    ("definitions", "base", "output"),
    [
        ("class Lister(Returns[Page[T]], Generic[T]): ...", "Lister[Town]", "Page[Town]"),
        ("class Lister(Returns[Page[T]]): ...", "Lister[Town]", "Page[Town]"),
        ("class Lister[Item](Returns[list[Item]]): ...", "Lister[Town]", "list[Town]"),
        ("class Asker(Returns[U], Generic[T, U]): ...", "Asker[Page, Town]", "Town"),
        ("class A(Returns[T]): ...\nclass B[V](A[list[V]]): ...", "B[Town]", "list[Town]"),
        ("class Fixed(Returns[Town], Generic[T]): ...", "Fixed[int]", "Town"),
        ("class Mixin(Generic[T]): ...", "Mixin[Town]", "str"),
        ("class Maybe(Returns[T | None], Generic[T]): ...", "Maybe[Town]", "Town | None"),
        ("", "Returns[dict[str, Town]]", "dict[str, Town]"),
        ("", "Returns[Town | None]", "Town | None"),
        ("type Towns = list[Town]", "Returns[Towns]", "list[Town]"),
        ("Base = Returns[Town]", "Base", "Town"),
    ],
)
def test_the_output_type_is_followed_through_generic_bases(project, definitions, base, output):
    project.declare(
        "from typing import Generic, TypeVar\n"
        "T = TypeVar('T', bound=object)\nU = TypeVar('U')\n"
        f"class Town: ...\nclass Page(Generic[T]): ...\n{definitions}\n"
        f"@agent\n@graph_node('g')\nclass Finder({base}): ..."
    )
    (graph,) = json.loads(project.gen("show", "--format=json").stdout)["workflows"]
    assert graph["agents"][0]["output"] == output


def test_a_target_that_is_no_valid_text_is_reported(project):
    project.declare('@agent\n@handoffs_to("\\ud800")\nclass Front: ...')
    assert [code for code, *_ in project.errors()] == ["NDL101"]


def test_an_error_inside_the_parser_is_reported_at_its_file(project):
    patch = """
        import libcst
        parse = libcst.parse_module
        libcst.parse_module = lambda text: {}[0] if "Odd" in text else parse(text)
    """
    project.write({"build/sitecustomize.py": patch}).declare(stage())
    project.declare(stage("Odd", order=2), "shop/odd.py")
    folders = os.pathsep.join([str(project.root / "build"), str(REPOSITORY)])
    done = project.python("-m", "needlr_codegen", env={"PYTHONPATH": folders})
    assert done.returncode == 2
    assert "odd.py:1:1: NDL002" in done.stderr
    assert "KeyError" in done.stderr
    assert "agents.py" not in done.stderr
