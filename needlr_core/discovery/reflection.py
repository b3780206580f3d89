"""Reads declarations from live classes."""

from types import ModuleType
from typing import Any, assert_never

from ..marks import Mark, marks_of
from ..topology.declarations import ClassRef, Declaration, Statement
from ..topology.decorator_specs import Takes


def declared_classes(module: ModuleType) -> list[type]:
    """The decorated classes that the module itself defines."""
    # `isinstance` reads `__class__`, which makes a lazy proxy (Django's settings, say) load itself.
    classes = [value for value in list(vars(module).values()) if issubclass(type(value), type)]
    return [
        cls for cls in dict.fromkeys(classes) if marks_of(cls) and cls.__module__ == module.__name__
    ]


class ClassReflector:
    """Turns live classes into `ClassRef`s and `Declaration`s, and remembers the way back."""

    def __init__(self) -> None:
        self.classes: dict[ClassRef, type] = {}
        self._refs: dict[type, ClassRef] = {}
        self._declarations: dict[type, Declaration] = {}

    def ref(self, cls: type) -> ClassRef:
        if cls not in self._refs:
            ref = ClassRef(cls.__module__, cls.__name__)
            while ref in self.classes:
                ref = ref._replace(serial=ref.serial + 1)
            self._refs[cls] = ref
            self.classes[ref] = cls
        return self._refs[cls]

    def reflect(self, cls: type) -> Declaration:
        if cls not in self._declarations:
            ref = self.ref(cls)
            self._declarations[cls] = Declaration(ref, list(map(self._statement, marks_of(cls))))
        return self._declarations[cls]

    def _statement(self, mark: Mark) -> Statement:
        read = {
            name: self._argument(takes, mark.arguments[name])
            for name, takes in mark.spec.parameters.items()
            if takes is not Takes.RUNTIME_VALUE
        }
        return mark.spec.statement(**read)

    def _argument(self, takes: Takes, value: Any) -> object:
        match takes:
            case Takes.STRING | Takes.STRING_OR_NONE | Takes.INTEGER | Takes.LABEL:
                return value
            case Takes.TARGET:
                return value if isinstance(value, str) else self.ref(value)
            case Takes.CONDITION:
                return ""  # The label is the source text, which only the scanner has.
            case Takes.RUNTIME_VALUE:
                return None
        assert_never(takes)
