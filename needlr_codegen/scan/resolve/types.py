"""A type as plain data, which names each class by the module that defines it."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from .values import ProjectClass

# Stands in the place of a module, for a type variable.
VARIABLE = "<variable>"

# Aliases can double a type at each level.
MAX_PARTS = 1_000
MAX_DEPTH = 30


@dataclass(frozen=True)
class Type:
    """`module.name[arguments]`.

    With no module, `name` is source text that needs no import: `None`, `...` or a literal.
    With no name either, it is the list of a `Callable`'s parameters.
    """

    module: str
    name: str
    arguments: tuple["Type", ...] = ()
    # Set if the project defines the class.
    cls: ProjectClass | None = None

    @property
    def path(self) -> str:
        return f"{self.module}.{self.name}"

    @property
    def options(self) -> tuple["Type", ...]:
        """The members of a union. Any other type is its only member."""
        return self.arguments if self.is_union else (self,)

    @property
    def is_union(self) -> bool:
        return self.path == "typing.Union"

    def text(self) -> str:
        """The type for people to read, with no module names."""
        inside = [argument.text() for argument in self.arguments]
        if self.is_union:
            return " | ".join(inside)
        return self.name if self.name and not inside else f"{self.name}[{', '.join(inside)}]"

    def parts(self) -> Iterator["Type"]:
        """Itself, and all that is inside it, from left to right."""
        yield self
        for argument in self.arguments:
            yield from argument.parts()

    def of(self, arguments: Iterable["Type"]) -> "Type":
        return union(arguments) if self.is_union else replace(self, arguments=tuple(arguments))

    def filled(self, given: Mapping["Type", "Type"]) -> "Type":
        """With each type variable replaced by its type, or else by `Any`."""
        if self.module == VARIABLE:
            return given.get(self, ANY)
        return self.of(argument.filled(given) for argument in self.arguments)

    def applied(self, variables: Sequence["Type"], given: Sequence["Type"]) -> "Type":
        """A generic type with its arguments. If the counts differ, a variable was not read."""
        if given and len(given) != len(variables):
            return ANY
        return self.filled(dict(zip(variables, given, strict=False)))._bounded()

    def _bounded(self) -> "Type":
        """Itself, or `Any` if it is too large or too deep to write out."""
        level = [self]
        for _ in range(MAX_DEPTH):
            level = [argument for part in level for argument in part.arguments]
            if not level or len(level) > MAX_PARTS:
                break
        return ANY if level else self


ANY = Type("typing", "Any")
NONE = Type("", "None")
STR = Type("builtins", "str")


def union(types: Iterable[Type]) -> Type:
    """A flat union without repeats. It is `Any` if it is empty, or has `Any` in it."""
    options = tuple(dict.fromkeys(option for member in types for option in member.options))
    if not options or ANY in options:
        return ANY
    return options[0] if len(options) == 1 else Type("typing", "Union", options)


def variables_in(types: Iterable[Type]) -> list[Type]:
    parts = (part for member in types for part in member.parts())
    return list(dict.fromkeys(part for part in parts if part.module == VARIABLE))
