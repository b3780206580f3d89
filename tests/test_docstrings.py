"""Every public name has the text that an editor shows on hover.

Editors read the source, so these tests do too. At run time a class may show a docstring that it
inherited, or that `dataclass` made up.
"""

import ast
import inspect
import re
from functools import cache
from importlib import import_module
from itertools import pairwise

import pytest

PACKAGES = [
    f"needlr_core{suffix}" for suffix in ("", ".testing", ".svcs", ".flow", ".temporal", ".web")
]
EXPORTS = {
    f"{package}.{name}": getattr(import_module(package), name)
    for package in PACKAGES
    for name in import_module(package).__all__
}
Function = ast.FunctionDef | ast.AsyncFunctionDef


@cache
def statements_of(module):
    return ast.parse(inspect.getsource(module)).body


def defined_name(statement):
    match statement:
        case ast.ClassDef(name=name) | ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name):
            return name
        case ast.AnnAssign(target=ast.Name(id=name)) | ast.Assign(targets=[ast.Name(id=name)]):
            return name
    return None


def defining_body(path):
    """The statements of the module that defines an exported name."""
    package, _, name = path.rpartition(".")
    home = getattr(EXPORTS[path], "__module__", "")
    if home.startswith("needlr_core"):
        return statements_of(import_module(home))
    # A type alias does not know its module, so follow the package's import of it.
    body = statements_of(import_module(package))
    for node in ast.walk(ast.Module(body, [])):
        if isinstance(node, ast.ImportFrom) and name in [each.name for each in node.names]:
            return statements_of(import_module("." * node.level + node.module, package))
    return body


def gaps_in(body, wanted):
    """What is undocumented in those definitions of a module or a class whose name is wanted."""
    for statement, following in pairwise([*body, None]):
        name = defined_name(statement)
        if name is None or not wanted(name) or is_overload(statement):
            continue
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            if not is_text(following):
                yield f"{name} has no docstring line under it"
        elif not (docstring := ast.get_docstring(statement)):
            yield f"{name} has no docstring"
        elif isinstance(statement, ast.ClassDef):
            yield from (f"{name}.{gap}" for gap in gaps_in_class(statement, docstring))
        else:
            yield from gaps_in_arguments(statement, docstring)


def gaps_in_class(definition, docstring):
    yield from gaps_in(definition.body, lambda name: not name.startswith("_"))
    fields = {defined_name(each) for each in definition.body if isinstance(each, ast.AnnAssign)}
    for member in definition.body:
        if isinstance(member, Function) and member.name == "__init__":
            text = f"{docstring}\n{ast.get_docstring(member) or ''}"
            yield from gaps_in_arguments(member, text, described_elsewhere=fields)


def gaps_in_arguments(function, docstring, described_elsewhere=()):
    sections = "".join(re.findall(r"^Args:\n((?:(?: .*)?(?:\n|\Z))+)", docstring, re.MULTILINE))
    described = re.findall(r"^    \**(\w+):\s+\S", sections, re.MULTILINE)
    for parameter in ast.walk(function.args):
        known = {"self", "cls", *described, *described_elsewhere}
        if isinstance(parameter, ast.arg) and parameter.arg not in known:
            yield f"{function.name} lacks {parameter.arg} under Args"


def is_text(statement):
    match statement:
        case ast.Expr(value=ast.Constant(value=str(text))):
            return bool(text.strip())
    return False


def is_overload(statement):
    return "overload" in map(ast.unparse, getattr(statement, "decorator_list", ()))


@pytest.mark.parametrize("path", EXPORTS)
def test_a_public_name_is_documented(path):
    name, body = path.rpartition(".")[2], defining_body(path)
    assert name in map(defined_name, body)
    assert list(gaps_in(body, lambda each: each == name)) == []


UNDOCUMENTED = '''
def bare(): ...

class Shape:
    """A shape.

    Args:
        width: Described.

    Raises:
        height: In the wrong section.
    """

    sides: int
    ROUND = 1
    """Described."""

    def __init__(self, width, height): ...
    def _private(self): ...
    def scale(self, *factors):
        """Has no Args."""
'''


def test_each_kind_of_gap_is_found():
    assert list(gaps_in(ast.parse(UNDOCUMENTED).body, lambda name: True)) == [
        "bare has no docstring",
        "Shape.sides has no docstring line under it",
        "Shape.scale lacks factors under Args",
        "Shape.__init__ lacks height under Args",
    ]
