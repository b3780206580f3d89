"""Reads declarations from live classes."""

from types import ModuleType

from ..marks import AgentMark, ConditionMark, HandoffMark, Mark, marks_of
from ..topology.declarations import (
    AgentName,
    ClassRef,
    Declaration,
    Handoff,
    Statement,
    StopCondition,
)


def declared_classes(module: ModuleType) -> list[type]:
    """The decorated classes that the module itself defines."""
    # `issubclass(type(...))`, because `isinstance` would wake lazy proxies.
    classes = [value for value in list(vars(module).values()) if issubclass(type(value), type)]
    return [
        cls for cls in dict.fromkeys(classes) if marks_of(cls) and cls.__module__ == module.__name__
    ]


class ClassReflector:
    """Gives each class that it meets one reference and one declaration."""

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
        match mark:
            case AgentMark():
                return AgentName(mark.name)
            case HandoffMark(target, reason):
                return Handoff(target if isinstance(target, str) else self.ref(target), reason)
            case ConditionMark():
                return StopCondition(mark.chat_only)
        return mark
