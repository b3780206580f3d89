"""The project's modules, each parsed at most once and only when asked for."""

from bisect import bisect_left
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from ...diagnostics import Place
from ...project.cache import FileCache, file_key
from ...project.sources import Source, absolute_name
from ..parse import forms
from ..parse.forms import Expr
from ..parse.process import ParserProcess
from ..parse.summary import (
    END,
    STAR,
    Binding,
    Definition,
    FunctionSummary,
    Summary,
    summary_from_json,
)
from ..parse.text import ParseError, decode
from .relevance import Relevance


class ParsedModule:
    """The summary of one module, with its bindings looked up by name."""

    def __init__(self, source: Source, summary: Summary) -> None:
        self.source = source
        self.name = source.module
        self.bindings, self.classes, self.functions, self.uses = summary
        self._by_name: dict[str, list[Binding]] = {}
        for binding in self.bindings:
            self._by_name.setdefault(binding.name, []).append(binding)

    @cached_property
    def definitions(self) -> list[Definition]:
        """Its classes and decorated functions, from top to bottom."""
        found: list[Definition] = [*self.classes]
        found += [function for function in self.functions if function.decorators]
        return sorted(found, key=lambda definition: definition.step)

    def bindings_of(self, name: str) -> list[Binding]:
        """What may bind the name, star imports included, latest first."""
        found = self._by_name.get(name, [])
        if STAR in self._by_name:
            found = sorted(found + self._by_name[STAR], key=lambda binding: binding.step)
        return found[::-1]

    def name_bound_at(self, step: int) -> str:
        return self.bindings[bisect_left(self.bindings, step, key=lambda found: found.step)].name

    def function_at(self, step: int) -> FunctionSummary:
        return self.functions[bisect_left(self.functions, step, key=lambda found: found.step)]

    def changed_owners(self, attribute: str, step: int) -> list[tuple[Expr, int]]:
        """Each `owner` in an `owner.attribute = ...` before the step, with its own step."""
        found = []
        for binding in self._changed_attributes.get(attribute, ()):
            if binding.step < step:
                first, *rest = binding.name.split(".")[:-1]
                owner: Expr = forms.Name(first)
                for name in rest:
                    owner = forms.Attribute(owner, name)
                found.append((owner, binding.step))
        return found

    @cached_property
    def _changed_attributes(self) -> dict[str, list[Binding]]:
        found: dict[str, list[Binding]] = {}
        for binding in self.bindings:
            if "." in binding.name:
                found.setdefault(binding.name.rpartition(".")[2], []).append(binding)
        return found

    def first_import_of(self, other: str) -> int:
        """The step at which this module surely imports the other one, or `END`."""
        for binding in self.bindings:
            value = binding.value
            if binding.until == END and isinstance(value, forms.ImportFrom | forms.Import):
                origin = absolute_name(self.source, value.level, value.module)
                if other == origin or (
                    isinstance(value, forms.ImportFrom) and other == f"{origin}.{value.name}"
                ):
                    return binding.step
        return END

    def lazy_export(self, name: str) -> Expr | None:
        """What type checkers are told about a name that the module's `__getattr__` provides."""
        match [binding.value for binding in self._by_name.get(name, ())]:
            case [forms.TypingOnly(value)] if "__getattr__" in self._by_name:
                return value
        return None


class ParsedModules:
    """Parses a module when it is first asked for, and finds places in it for diagnostics."""

    def __init__(
        self,
        sources: Mapping[str, Source],
        aliases: Mapping[str, str],
        cache: FileCache,
        parser: ParserProcess,
        earlier: "ParsedModules | None" = None,
    ) -> None:
        self.sources = sources
        self.relevance: Relevance = Relevance(
            sources, aliases, cache, earlier.relevance if earlier else None
        )
        # Why each module that was needed could not be parsed.
        self.parse_errors: dict[str, ParseError] = {}
        self._lines: dict[str, list[str]] = {}
        self._cache = cache
        self._parser = parser
        changed = self.relevance.changed
        self._modules: dict[str, ParsedModule] = {
            name: module
            for name, module in (earlier._modules if earlier else {}).items()
            if name in sources and name not in changed
        }
        # The modules that need not be read again. Only reading finds a parse error that remains.
        self.unaffected: set[str] = set()
        if earlier and earlier.parse_errors.keys() <= changed:
            self.unaffected = self.relevance.unaffected_since(earlier.relevance, self._modules)

    def has(self, module: str) -> bool:
        return module in self.sources or module in self.relevance.children

    def parse(self, name: str) -> ParsedModule | None:
        """The parsed module, or None if it has no source here or cannot be parsed."""
        if name in self.sources and name not in self._modules and name not in self.parse_errors:
            source = self.sources[name]
            try:
                summary = summary_from_json(self._analyse(source))
                self._modules[name] = ParsedModule(source, summary)
            except ParseError as error:
                self.parse_errors[name] = error
        return self._modules.get(name)

    def locate(self, module: str, node_id: int) -> Place:
        source = self.sources[module]
        try:
            line, column, end_line, end_column = self._analyse(source, positions=True)[node_id]
        except ParseError:  # Finding positions needs more time and memory than the summary did.
            return Place(source.path)
        return self.place(module, line, column)._replace(end_line=end_line, end_column=end_column)

    def place(self, module: str, line: int, column: int) -> Place:
        excerpt = "".join(self.lines(module)[line - 1 : line])
        path = self.sources[module].path
        return Place(path, line, column, excerpt if len(excerpt) <= 200 else "")

    def lines(self, module: str) -> list[str]:
        """The module's text. It is empty if the file cannot be decoded."""
        if module not in self._lines:
            try:
                self._lines[module] = decode(self.sources[module].data).split("\n")
            except ParseError:
                self._lines[module] = []
        return self._lines[module]

    def _analyse(self, source: Source, *, positions: bool = False) -> Any:
        key = file_key(source.digest, positions=positions)
        return self._cache.get(
            key, lambda: self._parser.submit(source.data, positions=positions).result()
        )
