"""What a class has from its bases: its `Returns[T]`, its methods, and whether it is a model."""

import sys
from collections.abc import Sequence

from ..parse import forms
from .annotations import AnnotationReader
from .symbols import Symbols
from .types import ANY, STR, VARIABLE, Type, variables_in
from .values import ProjectClass

_MODELS = {
    *("pydantic.BaseModel", "pydantic.main.BaseModel"),
    *("pydantic.RootModel", "pydantic.root_model.RootModel"),
}
_LISTS_VARIABLES = ("Generic", "Protocol")
_MAX_DEPTH = 100


class Lineage:
    """Follows the bases of the project's classes."""

    def __init__(self, symbols: Symbols, annotations: AnnotationReader) -> None:
        self._symbols = symbols
        self._annotations = annotations
        self._bases: dict[ProjectClass, list[Type]] = {}
        self._ancestors: dict[ProjectClass, list[ProjectClass]] = {}
        self._outputs: dict[ProjectClass, Type | None] = {}

    def bases(self, cls: ProjectClass) -> list[Type]:
        if cls not in self._bases:
            module, summary = self._symbols.class_summary(cls)
            self._bases[cls] = [
                self._annotations.read(module, base, summary.step, summary.type_parameters)
                for base in summary.bases
                if not isinstance(base, forms.Const)  # A keyword, such as `frozen=True`.
            ]
        return self._bases[cls]

    def ancestors(self, cls: ProjectClass, depth: int = 0) -> list[ProjectClass]:
        """The class and its bases in the project, nearest first. A shared base comes last."""
        if cls not in self._ancestors:
            found = self._ancestors[cls] = [cls]
            for base in self.bases(cls):
                if base.cls and depth < _MAX_DEPTH:
                    found += self.ancestors(base.cls, depth + 1)[:_MAX_DEPTH]
            found[:] = [cls, *reversed(dict.fromkeys(c for c in reversed(found) if c != cls))]
        return self._ancestors[cls]

    def outside_bases(self, cls: ProjectClass) -> list[Type]:
        """The bases, at any depth, that were not followed. One that cannot be read is `Any`."""
        known = self.ancestors(cls)
        return [base for child in known for base in self.bases(child) if base.cls not in known]

    def has_unread_base(self, cls: ProjectClass) -> bool:
        return not all(map(is_known, self.outside_bases(cls)))

    def may_be_generic(self, cls: ProjectClass) -> bool:
        bases = self.bases(cls)
        return bool(self._variables(cls)) or any(base.arguments or base == ANY for base in bases)

    def is_model(self, found: Type) -> bool | None:
        """Whether it is a pydantic model. None if that cannot be told."""
        outside = self.outside_bases(found.cls) if found.cls else [found]
        if any(base.path in _MODELS for base in outside):
            return True
        return False if all(map(is_known, outside)) else None

    def output(self, cls: ProjectClass) -> Type:
        """The `T` of the class's `Returns[T]`, or else `str`."""
        if declared := self._declared_output(cls, 0):
            return declared.filled({})
        return ANY if self.has_unread_base(cls) else STR

    def _declared_output(self, cls: ProjectClass, depth: int) -> Type | None:
        """It must agree with `declared_output_of`, which reads a live class."""
        if cls not in self._outputs:
            self._outputs[cls] = ANY  # For a class that is its own base, or too deep.
            if depth < _MAX_DEPTH:
                self._outputs[cls] = self._nearest_output(cls, depth)
        return self._outputs[cls]

    def _nearest_output(self, cls: ProjectClass, depth: int) -> Type | None:
        for child in self.ancestors(cls):
            for base in self.bases(child):
                if base.module.startswith("needlr_core") and base.name == "Returns":
                    return base.arguments[0] if base.arguments else ANY
                if (
                    base.cls
                    and base.arguments
                    and (inherited := self._declared_output(base.cls, depth + 1))
                ):
                    return inherited.applied(self._variables(base.cls), base.arguments)
        return None

    def _variables(self, cls: ProjectClass) -> Sequence[Type]:
        """The type parameters that the class lists, or else those of its bases."""
        if names := self._symbols.class_summary(cls)[1].type_parameters:
            return [Type(VARIABLE, name) for name in names]
        bases = self.bases(cls)
        return variables_in([base for base in bases if base.name in _LISTS_VARIABLES] or bases)


def is_known(outside: Type) -> bool:
    """Whether a type from outside the project surely has no output, no tools and no fields."""
    top = outside.module.partition(".")[0]
    is_ours = top in ("", "needlr_core", "agent_framework", "typing_extensions")
    return outside != ANY and (is_ours or top in sys.stdlib_module_names or outside.path in _MODELS)
