"""Writes the helpers' types as text, and gives all that they mention a name of its own."""

import builtins
import keyword
import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from needlr_core.discovery.modules import is_within

from ..project.packages import SourcePackage
from ..scan.helper_types import HelperTypes
from ..scan.parse.text import fold
from ..scan.resolve.request_data import Key
from ..scan.resolve.types import ANY, NONE, STR, Type, union

_MAPPING = Type("collections.abc", "Mapping", (STR, ANY))
_WORKFLOW = Type("needlr_core", "DeclaredWorkflow")
# The template's own text mentions these: the first always, and the others in each helper.
_IN_TEMPLATE = (
    Type("collections.abc", "Callable"),
    Type("typing", "Unpack"),
    Type("needlr_core", "WorkflowFactory"),
    Type("needlr_core", "WorkflowOptions"),
)
_TEMPLATE_BINDS = {
    *("annotations", "TYPE_CHECKING", "NotRequired", "TypedDict"),
    *("_PACKAGE", "NEEDLR_FORMAT", "NEEDLR_EXCLUDE", "NEEDLR_INDEX"),
}


class DataClass(NamedTuple):
    """The `TypedDict` of one helper's request data."""

    name: str
    helper: str
    # The text of each key's type, and whether the key is required.
    keys: dict[str, tuple[str, bool]]
    # A class body cannot hold a key that is a keyword, is private, or hides one of its types.
    fits_class_body: bool


class Signatures:
    """What the template needs to annotate the helpers."""

    def __init__(
        self, package: SourcePackage, types: Mapping[str, HelperTypes], module_count: int
    ) -> None:
        self.is_strict = all(helper.is_strict for helper in types.values())
        self._package = package
        self._text = cache(self._write)  # Most helpers share their types.
        self._taken = {*vars(builtins), *_TEMPLATE_BINDS, *types}
        self._taken.update(f"_import_{number + 1}" for number in range(module_count))
        # For each module, as an import statement names it, our name for each of its names.
        self._imported: dict[str, dict[str, str]] = {}
        for own in _IN_TEMPLATE if types else _IN_TEMPLATE[:1]:
            self._text(own)
        # These are named before the user's classes, as the user's code imports them.
        names = {helper: self._unique(_data_name(helper)) for helper in types if types[helper].data}
        self.data_classes = [
            self._data_class(name, helper, types[helper].data) for helper, name in names.items()
        ]
        self.results = {helper: self._result(types[helper], names.get(helper)) for helper in types}

    @property
    def imports(self) -> list[list[str]]:
        """The import statements in groups: the standard ones, other packages, and this package."""
        groups: list[list[str]] = [[], [], []]
        for source, names in sorted(self._imported.items()):
            listed = (
                name if name == own else f"{name} as {own}" for name, own in sorted(names.items())
            )
            is_standard = source.partition(".")[0] in sys.stdlib_module_names
            group = groups[0 if is_standard else 2 if source.startswith(".") else 1]
            group.append(f"from {source} import {', '.join(listed)}")
        return [group for group in groups if group]

    @property
    def typing_names(self) -> list[str]:
        """What the module needs from `typing` at run time."""
        keys = [key for data in self.data_classes for key in data.keys.values()]
        has_optional = not all(is_required for _, is_required in keys)
        return ["TYPE_CHECKING", *["NotRequired"] * has_optional, *["TypedDict"] * bool(keys)]

    def _result(self, types: HelperTypes, data_name: str | None) -> str:
        data = Type("", data_name) if data_name else _MAPPING
        if not any(key.is_required for key in types.data):
            data = union([data, NONE])
        return self._text(_WORKFLOW.of([types.message, types.answer, data]))

    def _data_class(self, name: str, helper: str, data: Sequence[Key]) -> DataClass:
        keys = {key.name: (self._text(key.type), key.is_required) for key in data}
        mentioned = {word for text, _ in keys.values() for word in re.findall(r"\w+", text)}
        is_mangled = any(word.startswith("__") for word in (*keys, *mentioned))
        fits = all(map(is_plain, keys)) and not is_mangled
        return DataClass(
            name, helper, keys, fits and keys.keys().isdisjoint({*mentioned, "NotRequired"})
        )

    def _write(self, found: Type) -> str:
        if not self._can_name(found):
            return self._text(ANY)
        inside = [self._text(argument) for argument in found.arguments]
        if found.is_union:
            return " | ".join(inside)
        if found.name and not inside:
            return self._name(found)
        return f"{self._name(found)}[{', '.join(inside)}]"

    def _can_name(self, found: Type) -> bool:
        if found.path == "typing.Literal":  # `Any` is not allowed in it.
            return all(map(self._can_name, found.arguments))
        source = source_of(self._package, found.module)
        return not found.module or (
            source is not None and all(map(is_plain, found.name.split(".")))
        )

    def _name(self, found: Type) -> str:
        if found.module in ("", "builtins"):
            return found.name
        name, dot, member = found.name.partition(".")
        names = self._imported.setdefault(source_of(self._package, found.module) or "", {})
        if name not in names:
            names[name] = self._unique(name)
        return names[name] + dot + member

    def _unique(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._taken:
            number += 1
            name = f"{wanted}_{number}"
        self._taken.add(name)
        return name


def _data_name(helper: str) -> str:
    """`ReportGraphData` for `create_report_graph_workflow`.

    A word that has no capital form keeps its underscore, so `step1` and `step_1` stay apart.
    """
    words = helper.removeprefix("create_").removesuffix("_workflow").split("_")
    name = "".join(word.capitalize() if word[0].islower() else f"_{word}" for word in words)
    name = fold(f"{name.removeprefix('_')}Data")
    return name if name.isidentifier() else f"Workflow{name}"


def source_of(package: SourcePackage, module: str) -> str | None:
    """What follows `from` in the generated module. None if no import can name the module."""
    if not is_within(module, package.name):
        source = module
    elif package.is_folder:
        source = module.removeprefix(package.name) or "."
    else:
        source = f".{module.rpartition('.')[2]}" if "." in module else module
    return source if all(map(is_plain, filter(None, source.split(".")))) else None


def is_plain(name: str) -> bool:
    """Whether an import statement can hold the name. Wide letters can spell a keyword."""
    return name.isidentifier() and not keyword.iskeyword(name) and fold(name) == name
