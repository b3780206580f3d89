"""The types that the scanner reads are those that reflection finds on the imported classes."""

import importlib
import tempfile
import typing
from pathlib import Path
from types import UnionType
from typing import Annotated, NotRequired, Union, get_args, get_origin, get_type_hints

from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from needlr_core import MessageInput
from needlr_core.decorators.injection import injections_of
from needlr_core.decorators.outputs import declared_output_of
from needlr_core.decorators.wiring import parameters_of
from needlr_core.runtime.agent.tool_names import tool_methods
from needlr_core.topology.graph_terms import FilledBy
from needlr_core.type_hints import annotation_of, without_alias
from tests.support.projects import Project

LIBRARY = {
    "shop/__init__.py": "",
    "shop/models.py": """
        import enum
        from typing import Generic, NewType, TypeVar
        from pydantic import BaseModel
        from typing_extensions import TypeAliasType
        from needlr_core import Returns

        T, U = TypeVar("T"), TypeVar("U")
        class Brief(BaseModel): ...
        class Report(Brief): ...
        class Page(BaseModel, Generic[T]): ...
        class Size(enum.Enum): BIG = 1
        Id = NewType("Id", str)
        Same = Report
        Table = dict[str, T]
        Pair = TypeAliasType("Pair", tuple[U, T], type_params=(T, U))
        class Lists(Returns[list[T]]): ...
        class Second(Lists[U], Generic[T, U]): ...
        class Fixed(Lists[Brief]): ...
    """,
    "shop/other.py": "from pydantic import BaseModel\nclass Report(BaseModel): ...",
    "shop/api/__init__.py": "from ..models import *\nfrom ..other import Report as Rival",
}
IMPORTS = """\
import datetime, typing as t
import shop.models as m
from agent_framework import tool
from needlr_core import *
from needlr_core import from_request as given
from . import api
from .api import Brief, Page, Pair, Rival as Renamed, Table
"""
NAMES = [
    *("int", "str", "Brief", "m.Report", "api.Same", "Renamed", "api.Size", "m.Id"),
    *("datetime.date", "Page[Brief]", "t.Literal['a', 1]"),
]
SHAPES = [
    *("list[{0}]", "t.List[{0}]", "t.Optional[{0}]", "t.Union[{0}, {1}]", "list[{0} | None]"),
    *("Table[{0}]", "Pair[{0}, {1}]", "t.Annotated[{0}, 'note']", "t.Sequence[{0}]"),
]
types = st.recursive(
    st.sampled_from(NAMES),
    lambda inner: st.builds(str.format, st.sampled_from(SHAPES), inner, inner),
    max_leaves=4,
)
annotations = types | types.map(repr)
bases = st.builds(
    str.format,
    st.sampled_from(["", "Returns[{}]", "m.Lists[{}]", "api.Second[int, {}]", "m.Fixed"]),
    types,
)
TAKERS = {
    "def use{n}(key{n}: {type} = {default}): ...": "tools=[use{n}]",
    "@tool\ndef use{n}(key{n}: {type} = {default}): ...": "tools=(use{n},)",
    "class use{n}:\n @tool\n def go(self, key{n}: {type} = {default}): ...": "tools=[use{n}]",
    "def use{n}(*, key{n}: {type} = {default}) -> str: ...": "instructions=use{n}",
}
defaults = st.sampled_from(["from_request()", "given()", "from_request(default=None)"])
agents = st.tuples(bases, st.sampled_from(sorted(TAKERS)), types, defaults)


def source_of(members, root):
    """The agents are a chain of handoffs, a pipeline, and a chain of nodes after `root`."""
    message, key, result = root
    lines = [f"@graph_node('g')\ndef root(x: {message}, *, own: {key}) -> {result}: ..."]
    lines += [f"@graph_node('alone')\ndef lone() -> {result}: ..."]
    for n, (base, taker, annotation, default) in enumerate(members):
        lines += [
            taker.format(n=n, type=annotation, default=default),
            f"@agent({TAKERS[taker].format(n=n)})",
            f"@handoffs_to(A{n - 1})\n@delegates_to(A{n - 1})" if n else "",
            f"@sequence_member('p', {-n})",
            f"@graph_node('g', after={f'A{n - 1}' if n else 'root'})",
            f"class A{n}({base}): ...",
        ]
    return "\n".join(lines)


def plain(annotation):
    """A form in which two spellings of one type are equal."""
    annotation = without_alias(annotation)
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return plain(arguments[0])
    if origin in (Union, UnionType):
        return either(arguments)
    if origin is typing.Literal:
        return origin, arguments
    return (origin, tuple(map(plain, arguments))) if origin else annotation


def either(annotations):
    forms = map(plain, annotations)
    found = {part for form in forms for part in (form if isinstance(form, frozenset) else [form])}
    return found.pop() if len(found) == 1 else frozenset(found)


def scanned(project):
    """Each helper's message, answer and keys, with the imports for type checkers made real."""
    project.write({"shop/seen.py": project.read().replace("if TYPE_CHECKING:", "if True:")})
    module = importlib.import_module("shop.seen")
    found = {}
    for name in (name for name in module.__all__ if name.startswith("create_")):
        message, answer, data = get_args(annotation_of(getattr(module, name), "return"))
        data, *_ = get_args(data) or [data]
        hints = get_type_hints(data, include_extras=True) if typing.is_typeddict(data) else {}
        keys = {
            key: (plain(get_args(hint)[0]), False)
            if get_origin(hint) is NotRequired
            else (plain(hint), True)
            for key, hint in hints.items()
        }
        found[name] = plain(message), plain(answer), keys
    return found


def reflected_keys(users):
    keys = {}
    for user in users:
        tool = tool_methods(user)["go"] if isinstance(user, type) else user
        function = getattr(tool, "func", tool)
        assert injections_of(function) or function.__name__ == "root"
        for parameter, filled_by, _ in parameters_of(function):
            if filled_by is FilledBy.REQUEST_DATA:
                hint = plain(annotation_of(function, parameter.name))
                keys[parameter.name] = hint, parameter.default is parameter.empty
    return keys


def reflected(module, count):
    outputs = [declared_output_of(getattr(module, f"A{n}")) or str for n in range(count)]
    users = [getattr(module, f"use{n}") for n in range(count)]
    anything, taken = plain(MessageInput), plain(annotation_of(module.root, "x"))
    message = taken if isinstance(taken, type) and issubclass(taken, BaseModel) else anything
    found = {
        "g_graph": (message, plain(outputs[-1]), reflected_keys([module.root, *users])),
        "alone_graph": (anything, plain(annotation_of(module.lone, "return")), {}),
        "p_sequential": (anything, plain(outputs[0]), reflected_keys(users)),
    }
    for n in range(1, count):
        keys = reflected_keys(users[: n + 1])
        found[f"a{n}_handoff"] = anything, either(outputs[: n + 1]), keys
        found[f"a{n}_delegation"] = anything, plain(outputs[n]), keys
    return {f"create_{name}_workflow": expected for name, expected in found.items()}


@settings(max_examples=60)
@given(st.lists(agents, min_size=1, max_size=3), st.tuples(*[annotations] * 3), st.booleans())
def test_both_readers_find_the_same_types(members, root, is_deferred):
    future = "from __future__ import annotations\n" * is_deferred
    with tempfile.TemporaryDirectory() as folder, Project(Path(folder)).importable() as project:
        project.write({**LIBRARY, "shop/agents.py": future + IMPORTS + source_of(members, root)})
        project.generate("--no-cache")
        assert scanned(project) == reflected(importlib.import_module("shop.agents"), len(members))
