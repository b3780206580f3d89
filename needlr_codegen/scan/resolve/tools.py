"""Follows an agent's `tools` to each tool, and reads whether it needs approval."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from ..parse import forms
from ..parse.forms import Argument, Expr
from ..parse.summary import Decorator, FunctionSummary
from .lineage import Lineage
from .modules import ParsedModule
from .symbols import Symbols
from .values import Constant, Deferred, Imported, ProjectClass, ProjectFunction, primitive

# Lists may hold each other in a circle, or double in size at each level.
_MAX_STEPS = 2_000
# Decorators that give a function no other parameters, and make no tool of it.
_HARMLESS = {
    *("staticmethod", "classmethod", "property", "setter", "abstractmethod", "override", "final"),
    *("cache", "lru_cache", "cached_property", "contextmanager", "asynccontextmanager"),
}
_NEEDS_APPROVAL: dict[object, bool] = {"always_require": True, "never_require": False, None: False}


class Tool(NamedTuple):
    """One tool, or something such as an MCP server that stands for any number of them."""

    # As it is written. A call is shown without its arguments, which may hold a key.
    name: str
    kind: Literal["function", "mcp", "other"] = "other"
    # None if the source does not tell.
    needs_approval: bool | None = None
    function: tuple[ParsedModule, FunctionSummary] | None = None
    # Whether it has a decorator that may give it other parameters.
    is_wrapped: bool = False


class Written(NamedTuple):
    """An expression, and the place where it is evaluated."""

    module: ParsedModule
    expr: Expr
    step: int


class ToolReader:
    """Reads one agent's tools. It runs no code, so what it cannot follow has the kind "other"."""

    def __init__(self, symbols: Symbols, lineage: Lineage) -> None:
        self._symbols = symbols
        self._lineage = lineage

    def read(self, start: Written) -> Iterator[Tool]:
        """The tools in the order of the source. One with no name gets that of its list."""
        pending = [(start, "...")]
        for _ in range(_MAX_STEPS):
            if not pending:
                return
            written, holder = pending.pop()
            name = _name_of(written.expr) or holder
            match self._symbols.evaluate(*written):
                case (Constant(None | ()),):
                    pass
                case (Deferred(expr=forms.Items() | forms.Binary()) as value,):
                    parts = reversed(forms.parts_of(value.expr))
                    pending += [(self._within(value, part), name) for part in parts]
                case (Deferred(expr=forms.Call() as call) as value,):
                    yield from _unless_changed(written, self._made(name, value, call))
                case (ProjectFunction() as function,):
                    found = self._function(name, *self._symbols.function_summary(function))
                    yield from _unless_changed(written, [found])
                case (ProjectClass() as cls,):
                    yield from self._methods(name, cls)
                case _:
                    yield Tool(name)
        yield Tool("...")

    def _within(self, value: Deferred, part: Expr) -> Written:
        return Written(self._symbols.module_of(value), part, value.step)

    def _made(self, name: str, value: Deferred, call: forms.Call) -> list[Tool]:
        """What a call gives: an MCP server, `tool(function)`, or an object of a tool class."""
        callee, given = self._within(value, call.callee), dict(reversed(call.arguments))
        is_inline = name == _name_of(call)
        maker = self._framework_name(callee)
        if maker.startswith("MCP"):
            label = given.get("name") or given.get(None)
            name = str(label.value) if is_inline and isinstance(label, forms.Const) else name
            return [Tool(name, "mcp", self._approval(callee, call.arguments))]
        if maker in ("tool", "FunctionTool") and (wrapped := given.get("func") or given.get(None)):
            name = (is_inline and _name_of(wrapped)) or name
            made = Tool(name, "function", self._approval(callee, call.arguments))
            match self._symbols.evaluate(*self._within(value, wrapped)):
                case (ProjectFunction() as function,):
                    found = self._function(name, *self._symbols.function_summary(function))
                    made = found._replace(needs_approval=made.needs_approval)
            return [made]
        match self._symbols.evaluate(*callee):
            case (ProjectClass() as cls,):
                owner = forms.source_of(call.callee) if is_inline else name
                return list(self._methods(owner, cls)) or [Tool(name)]
        return [Tool(name)]

    def _methods(self, class_name: str, cls: ProjectClass) -> Iterator[Tool]:
        overridden: set[str] = set()
        for owner in self._lineage.ancestors(cls):
            module, summary = self._symbols.class_summary(owner)
            # The class's own names hide the module's, and cannot be imported.
            local = [*summary.type_parameters, *summary.attributes]
            for method in summary.methods:
                if method.name not in overridden and not all(map(_is_harmless, method.decorators)):
                    scoped = method._replace(type_parameters=[*method.type_parameters, *local])
                    yield self._function(f"{class_name}.{method.name}", module, scoped)
            for name, value in summary.attributes.items():
                if name not in overridden:
                    written = Written(module, value, summary.step)
                    yield from self._attribute(f"{class_name}.{name}", written)
            overridden.update(summary.attributes)
        if self._lineage.has_unread_base(cls):
            yield Tool(f"{class_name}.*")

    def _attribute(self, name: str, written: Written) -> Iterator[Tool]:
        """The tool that a class gets by an assignment, if that is one."""
        match self._symbols.evaluate(*written):
            case (ProjectFunction() as function,):
                definer, shared = self._symbols.function_summary(function)
                if shared.decorators:
                    yield self._function(name, definer, shared)
            case (Deferred(expr=forms.Call() as call) as value,):
                if self._framework_name(self._within(value, call.callee)) == "tool":
                    yield from self._made(name, value, call)

    def _function(self, name: str, module: ParsedModule, function: FunctionSummary) -> Tool:
        needs_approval: bool | None = False
        is_wrapped = False
        for decorator in reversed(function.decorators):  # The outermost has the last word.
            callee = Written(module, decorator.callee, function.step)
            if self._framework_name(callee) == "tool":
                needs_approval = self._approval(callee, decorator.arguments or ())
            elif not _is_harmless(decorator):
                needs_approval, is_wrapped = None, True
        if _is_changed(module, function.name):
            needs_approval = None
        return Tool(name, "function", needs_approval, (module, function), is_wrapped)

    def _approval(self, callee: Written, arguments: Sequence[Argument]) -> bool | None:
        given = dict(arguments)
        if "approval_mode" not in given:
            return None if "**" in given else False
        mode = primitive(self._symbols.evaluate(callee.module, given["approval_mode"], callee.step))
        return _NEEDS_APPROVAL.get(mode.value) if mode else None

    def _framework_name(self, callee: Written) -> str:
        """Its name in Agent Framework. Empty if it is not surely from there."""
        match self._symbols.evaluate(*callee):
            case (Imported(path),) if path.startswith("agent_framework."):
                return path.removeprefix("agent_framework.")
        return ""


def _name_of(expr: Expr) -> str | None:
    match expr:
        case forms.Code(text):
            return text
        case forms.Call(callee, arguments) if name := forms.dotted_name(callee):
            return f"{name}({'...' if arguments else ''})"
    return forms.dotted_name(expr)


def _unless_changed(reference: Written, tools: list[Tool]) -> list[Tool]:
    if _is_changed(reference.module, forms.dotted_name(reference.expr)):
        return [found._replace(needs_approval=None) for found in tools]
    return tools


def _is_changed(module: ParsedModule, name: str | None) -> bool:
    """Whether the module assigns to the tool's `approval_mode`."""
    target = f"{name}.approval_mode"
    return any(binding.name == target for binding in module.bindings_of(target))


def _is_harmless(decorator: Decorator) -> bool:
    return forms.last_name(decorator.callee) in _HARMLESS
