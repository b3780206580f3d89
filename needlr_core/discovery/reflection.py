"""Reads declarations from live classes and functions."""

import inspect
from collections.abc import Iterable
from types import FunctionType, ModuleType
from typing import Any, assert_never

from ..decorators.marks import Mark, marks_of
from ..decorators.wiring import Member, is_member, parameters_in
from ..topology.declarations import (
    AfterEdge,
    ClassRef,
    Declaration,
    Lambda,
    Parameter,
    Signature,
    Statement,
)
from ..topology.decorator_specs import Takes
from ..topology.lambdas import attributes_read
from ..type_hints import signature_of


def declared_members(module: ModuleType) -> list[Member]:
    """The decorated classes and functions that the module itself defines."""
    names = dict(vars(module))
    return [
        member
        for member in dict.fromkeys(filter(is_member, names.values()))
        if marks_of(member)
        and member.__module__ == module.__name__
        and not _is_second_wrapper(member, names.get(member.__name__))
    ]


def _is_second_wrapper(member: Member, namesake: object) -> bool:
    """`functools.wraps` copies the marks, but `cached = wrap(node)` declares no second node."""
    if namesake is member or not is_member(namesake):
        return False
    return inspect.unwrap(member) is inspect.unwrap(namesake)


class ClassReflector:
    """Turns live members into `ClassRef`s and `Declaration`s, and remembers the way back."""

    def __init__(self, script: str | None = None) -> None:
        # The importable name of the module that runs as `__main__`.
        self._script = script
        self.classes: dict[ClassRef, Member] = {}
        self._refs: dict[Member, ClassRef] = {}
        self._declarations: dict[Member, Declaration] = {}
        # Each member that was reflected, with each member that its declaration refers to.
        self.references: dict[tuple[Member, Member], None] = {}
        self._user: Member | None = None

    @property
    def members(self) -> Iterable[Member]:
        """All that have a ref. Unlike `classes`, it has both copies of a script's members."""
        return self._refs.keys()

    def ref(self, cls: Member) -> ClassRef:
        if self._user is not None:
            self.references[self._user, cls] = None
        if cls not in self._refs:
            module = self._script if self._script and cls.__module__ == "__main__" else None
            ref = ClassRef(module or cls.__module__, cls.__name__)
            # Importing a running script makes a copy of each class. Both are the same member.
            if ref in self.classes and self.classes[ref].__module__ != cls.__module__:
                self._refs[cls] = ref
                return ref
            while ref in self.classes:
                ref = ref._replace(serial=ref.serial + 1)
            self._refs[cls] = ref
            self.classes[ref] = cls
        return self._refs[cls]

    def reflect(self, cls: Member) -> Declaration:
        if cls not in self._declarations:
            ref, self._user = self.ref(cls), cls
            statements = list(map(self._statement, marks_of(cls)))
            if statements and not isinstance(cls, type):
                statements.append(self._signature(cls))
            self._declarations[cls], self._user = Declaration(ref, statements), None
        return self._declarations[cls]

    def _signature(self, function: Member) -> Signature:
        signature = signature_of(function)
        returns = signature.return_annotation
        return Signature(
            has_return_type=returns is not inspect.Signature.empty,
            # With postponed annotations it is text, and `-> "None"` keeps its quotes.
            returns_none=returns in (None, "None", "'None'"),
            parameters=tuple(
                Parameter(parameter.name, filled_by, self.ref(source) if source else None)
                for parameter, filled_by, source in parameters_in(signature)
            ),
        )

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
            case Takes.BOOLEAN | Takes.JOIN | Takes.ROUTE:
                return value
            case Takes.EDGES:
                return tuple(
                    AfterEdge(
                        self.ref(edge.source), edge.kind, edge.order, "", _lambda(edge.function)
                    )
                    for edge in value
                )
            case Takes.NODES:
                return tuple(map(self.ref, value))
            case Takes.NODE_OR_NONE:
                return None if value is None else self.ref(value)
            case Takes.TARGET | Takes.TARGET_OR_NONE | Takes.MEMBER_OR_NONE:
                return value if isinstance(value, str | None) else self.ref(value)
            case Takes.TEST:
                return "", _lambda(value)
            case Takes.CONDITION:
                return ""  # The label is the source text, which only the scanner has.
            case Takes.RUNTIME_VALUE:
                return None
        assert_never(takes)


def _lambda(function: object) -> Lambda:
    if not isinstance(function, FunctionType) or function.__code__.co_name != "<lambda>":
        return Lambda()
    try:
        inspect.signature(function, follow_wrapped=False).bind(None)
    except TypeError:
        return Lambda(takes_one_argument=False)
    return Lambda(attributes=attributes_read(function.__code__))
