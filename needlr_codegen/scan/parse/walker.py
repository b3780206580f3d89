"""One pass over a module's tree, which notes what it binds and which names it uses."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from typing import Any, ClassVar

import libcst as cst

from . import forms
from .expressions import dotted, read_expression, read_type, read_wiring
from .forms import UNKNOWN, Expr, last_name, root_of, with_root
from .scopes import Mention, Scope, ScopeKind, Timeline, describe_context, uses_among
from .statements import (
    changed_list,
    is_main_guard,
    parameters_of,
    plain_attributes,
    read_decorator,
    read_fields,
    read_function,
    read_methods,
    type_parameters_of,
    unpacked_constants,
)
from .summary import STAR, ClassSummary, Decorator, FunctionSummary, Summary
from .text import fold

# Layout and punctuation, and names that are not references.
_SKIPPED_WORDS = {
    *("whitespace", "lines", "header", "footer", "newline", "indent", "asynchronous"),
    *("lpar", "rpar", "lbracket", "rbracket", "lbrace", "rbrace"),
    *("comma", "colon", "semicolon", "dot", "equal", "star", "operator", "separator"),
    *("keyword", "attr", "key", "conversion", "start", "end"),
}


class Walker:
    """Builds the `Summary` of one module. It has a method for each kind of syntax that matters."""

    def __init__(self) -> None:
        # The syntax behind each `node_id` of the summary.
        self.nodes: list[cst.CSTNode] = []
        self._timeline = Timeline()
        self._scope = Scope("module")
        self._classes: list[ClassSummary] = []
        self._functions: list[FunctionSummary] = []
        self._mentions: list[Mention] = []
        self._only_for_typing = False
        self._callee: cst.CSTNode | None = None

    def summarize(self, module: cst.Module) -> Summary:
        self._visit_all(module.body)
        bindings = [binding for binding in self._timeline.bindings if binding.name]
        uses = uses_among(self._mentions, bindings, self._number)
        return Summary(bindings, self._classes, self._functions, list(uses))

    def _number(self, node: cst.CSTNode) -> int:
        self.nodes.append(node)
        return len(self.nodes) - 1

    def _visit(self, node: cst.CSTNode | None) -> None:
        self._visit_all((node,))

    def _visit_all(self, nodes: Iterable[cst.CSTNode | None]) -> None:
        for node in nodes:
            if handle := self._HANDLERS.get(type(node)):
                handle(self, node)
            elif node is not None:
                self._visit_all(_children(node))

    @contextmanager
    def _inside(self, kind: ScopeKind) -> Iterator[None]:
        outer = self._scope
        self._scope = Scope(kind, outer)
        yield
        self._scope = outer

    def _bind(self, name: str, value: Expr = UNKNOWN, *, is_import: bool = False) -> None:
        if self._scope.kind == "module":
            if self._only_for_typing:
                self._timeline.bind(name, forms.TypingOnly(value), is_certain=False)
            else:
                self._timeline.bind(name, value)
        elif name in self._scope.globals:
            self._timeline.rebind_at_any_time(name)
        else:
            self._scope.bind(name, value if is_import else None)

    def _bind_import(self, name: str, value: Expr, *syntax: cst.CSTNode) -> None:
        self._bind(name, value, is_import=True)
        if self._always_runs:
            self._timeline.place_latest(list(map(self._number, syntax)))

    def _bind_target(self, target: cst.CSTNode | None, value: Expr = UNKNOWN) -> None:
        if type(target) is cst.Name:
            self._bind(fold(target.value), value)
        elif isinstance(target, cst.Tuple | cst.List):
            for element in target.elements:
                self._bind_target(element.value)
        elif target is not None:
            self._visit(target)
            self._forget_changed_list(target)
            self._note_changed_attribute(read_expression(target))

    def _note_changed_attribute(self, target: Expr) -> None:
        """Note an assignment like `Names.LINE = ...`, so that the first value is not trusted."""
        name = forms.dotted_name(target)
        if name and not name.startswith("self.") and self._scope.kind != "script":
            self._timeline.bind(name, UNKNOWN)

    def _forget_changed_list(self, node: cst.CSTNode) -> None:
        if self._scope.kind == "module" and (name := changed_list(node, self._timeline.latest)):
            self._bind(name)

    def _reference(self, node: cst.Name | cst.Attribute | cst.Call) -> None:
        value = read_expression(node)
        root = root_of(value)
        if last_name(value) is None or not isinstance(root, forms.Name | forms.Import):
            self._visit_all(_children(node))
            return
        scope = self._scope
        # In a class body, a name is local only from the line that binds it.
        if scope.kind == "class" and isinstance(root, forms.Name) and root.name in scope.names:
            if not (imported := scope.names[root.name]):
                return
            value = with_root(value, imported)
        context = describe_context(scope, is_conditional=self._timeline.is_conditional)
        now, is_applied = self._timeline.now, node is self._callee
        self._mentions.append(Mention(value, scope, now, node, context, is_applied))

    def _apply(self, callee: cst.BaseExpression) -> None:
        self._callee = callee
        self._visit(callee)

    def _call(self, node: cst.Call) -> None:
        if type(node.func) is cst.Name and node.func.value == "getattr":
            self._reference(node)
            return
        if type(node.func) is cst.Name and node.func.value == "setattr" and len(node.args) > 1:
            owner, name = (read_expression(argument.value) for argument in node.args[:2])
            if isinstance(name, forms.Const):
                self._note_changed_attribute(forms.Attribute(owner, str(name.value)))
        self._apply(node.func)
        self._visit_all(argument.value for argument in node.args)
        if type(node.func) is cst.Attribute and dotted(node.func.value) == "__all__":
            self._bind("__all__")
        elif type(node.func) is cst.Attribute:
            self._forget_changed_list(node.func)

    def _import(self, node: cst.Import) -> None:
        for alias in node.names:
            module = dotted(alias.name)
            if alias.asname is None:
                name = module = module.partition(".")[0]
            else:
                name = dotted(alias.asname.name)
            self._bind_import(name, forms.Import(0, module), node, alias)

    def _import_from(self, node: cst.ImportFrom) -> None:
        level, module = len(node.relative), dotted(node.module)
        if isinstance(node.names, cst.ImportStar):
            self._bind(STAR, forms.Import(level, module))
            return
        for alias in node.names:
            name = dotted(alias.name)
            local = dotted(alias.asname.name) if alias.asname else name
            self._bind_import(local, forms.ImportFrom(level, module, name), node, alias)

    def _assign(self, node: cst.Assign) -> None:
        self._assign_to([assigned.target for assigned in node.targets], node.value)

    def _annotated_assign(self, node: cst.AnnAssign) -> None:
        if (
            node.value
            and last_name(read_expression(node.annotation.annotation)) == "TypeAlias"
            and type(node.value) is cst.SimpleString
        ):
            self._bind_target(node.target, read_type(node.value))
        elif node.value is not None:
            self._assign_to([node.target], node.value)
        elif self._scope.kind == "function":
            self._bind_target(node.target)

    def _assign_to(self, targets: Sequence[cst.BaseExpression], source: cst.BaseExpression) -> None:
        value = read_wiring(source) if self._scope.kind == "module" else UNKNOWN
        is_alias = last_name(value) and all(type(target) is cst.Name for target in targets)
        if not is_alias:
            self._visit(source)
        for target in targets:
            if self._scope.kind == "module" and (pairs := unpacked_constants(target, source)):
                for name, constant in pairs:
                    self._bind_target(name, constant)
            else:
                self._bind_target(target, value)

    def _augmented_assign(self, node: cst.AugAssign) -> None:
        self._visit(node.value)
        total = forms.Binary("+", read_expression(node.target), read_wiring(node.value))
        self._bind_target(node.target, total if type(node.operator) is cst.AddAssign else UNKNOWN)

    def _walrus(self, node: cst.NamedExpr) -> None:
        self._visit(node.value)
        inner = self._scope
        while self._scope.kind == "comprehension" and self._scope.parent:
            self._scope = self._scope.parent
        self._bind_target(node.target)
        self._scope = inner

    def _delete(self, node: cst.Del) -> None:
        self._bind_target(node.target, forms.Deleted())

    def _global(self, node: cst.Global) -> None:
        self._scope.globals.update(dotted(item.name) for item in node.names)

    def _as_name(self, node: cst.AsName) -> None:
        self._bind_target(node.name)

    def _type_alias(self, node: cst.TypeAlias) -> None:
        self._visit(node.value)
        self._bind_target(node.name, forms.Alias(type_parameters_of(node), read_type(node.value)))

    def _capture(self, node: cst.MatchAs | cst.MatchStar | cst.MatchMapping) -> None:
        name = node.rest if isinstance(node, cst.MatchMapping) else node.name
        self._visit_all(child for child in _children(node) if child is not name)
        self._bind_target(name)

    def _function(self, node: cst.FunctionDef | cst.Lambda) -> None:
        parameters = [parameter for parameter, _ in parameters_of(node.params)]
        self._visit_all(parameter.default for parameter in parameters)
        if isinstance(node, cst.FunctionDef):
            name = fold(node.name.value)
            decorators = self._decorators(node)
            if self._always_runs:
                step = self._timeline.now
                self._functions.append(read_function(node, step, decorators, self._number))
            self._bind(name, forms.DefinedFunction(name) if self._always_runs else UNKNOWN)
        with self._inside("function"):
            for parameter in parameters:
                self._bind_target(parameter.name)
            self._visit(node.body)

    def _comprehension(self, node: cst.BaseSimpleComp | cst.DictComp) -> None:
        self._visit(node.for_in.iter)
        with self._inside("comprehension"):
            loop: cst.CompFor | None = node.for_in
            while loop is not None:
                self._bind_target(loop.target)
                self._visit_all([None if loop is node.for_in else loop.iter, *loop.ifs])
                loop = loop.inner_for_in
            if isinstance(node, cst.DictComp):
                self._visit_all([node.key, node.value])
            else:
                self._visit(node.elt)

    def _class(self, node: cst.ClassDef) -> None:
        name = fold(node.name.value)
        always_runs, decorators = self._always_runs, self._decorators(node)
        self._visit_all([*node.bases, *node.keywords])
        step = self._timeline.now
        with self._inside("class"):
            self._visit(node.body)
            attributes = dict.fromkeys(self._scope.names, UNKNOWN) | plain_attributes(node)
        if always_runs:
            bases = [read_wiring(base.value) for base in (*node.bases, *node.keywords)]
            self._classes.append(
                ClassSummary(
                    name,
                    step,
                    decorators,
                    bases,
                    attributes,
                    self._number(node),
                    type_parameters_of(node),
                    read_fields(node, self._number),
                    read_methods(node, step, self._number),
                )
            )
        self._bind(name, forms.DefinedClass(len(self._classes) - 1) if always_runs else UNKNOWN)

    @property
    def _always_runs(self) -> bool:
        return self._scope.kind == "module" and not self._timeline.is_conditional

    def _decorators(self, node: cst.ClassDef | cst.FunctionDef) -> list[Decorator]:
        """Read a definition's decorators. If it may not run, they count only as uses of names."""
        if not self._always_runs:
            self._visit_all(node.decorators)
            return []
        return list(map(self._decorator, node.decorators))

    def _decorator(self, node: cst.Decorator) -> Decorator:
        decorator = read_decorator(node, self._number)
        call = node.decorator if type(node.decorator) is cst.Call else None
        if last_name(decorator.callee) is None:
            self._visit(call.func if call else node.decorator)
        self._visit_all(argument.value for argument in (call.args if call else ()))
        return decorator

    def _if(self, node: cst.If) -> None:
        self._visit(node.test)
        if last_name(read_expression(node.test)) == "TYPE_CHECKING":
            was_for_typing, self._only_for_typing = self._only_for_typing, True
            with self._timeline:
                self._visit(node.body)
            self._only_for_typing = was_for_typing
            self._visit(node.orelse)
        elif is_main_guard(node.test):
            with self._inside("script"):
                self._visit(node.body)
            self._visit(node.orelse)
        else:
            self._blocks([node.body, node.orelse])

    def _for(self, node: cst.For) -> None:
        self._visit(node.iter)
        with self._timeline:
            self._bind_target(node.target)
            self._visit(node.body)
        self._blocks([node.orelse])

    def _branches(self, node: cst.Try | cst.TryStar | cst.While | cst.Match) -> None:
        self._blocks(_children(node))

    def _with(self, node: cst.With) -> None:
        self._visit_all(node.items)
        self._blocks([node.body])

    def _blocks(self, blocks: Iterable[cst.CSTNode | None]) -> None:
        for block in blocks:
            with self._timeline:
                self._visit(block)

    def _ignore(self, node: cst.CSTNode) -> None: ...

    _HANDLERS: ClassVar[dict[type, Callable[[Any, Any], None]]] = {
        **dict.fromkeys([cst.Name, cst.Attribute], _reference),
        **dict.fromkeys([cst.SimpleString, cst.Integer, cst.Ellipsis, cst.Nonlocal], _ignore),
        **dict.fromkeys([cst.MatchAs, cst.MatchStar, cst.MatchMapping], _capture),
        **dict.fromkeys([cst.FunctionDef, cst.Lambda], _function),
        **dict.fromkeys(
            [cst.ListComp, cst.SetComp, cst.DictComp, cst.GeneratorExp], _comprehension
        ),
        **dict.fromkeys([cst.Try, cst.TryStar, cst.While, cst.Match], _branches),
        cst.Call: _call,
        cst.TypeAlias: _type_alias,
        cst.Decorator: lambda self, node: self._apply(node.decorator),
        cst.Import: _import,
        cst.ImportFrom: _import_from,
        cst.Assign: _assign,
        cst.AnnAssign: _annotated_assign,
        cst.AugAssign: _augmented_assign,
        cst.NamedExpr: _walrus,
        cst.Del: _delete,
        cst.Global: _global,
        cst.AsName: _as_name,
        cst.ClassDef: _class,
        cst.If: _if,
        cst.For: _for,
        cst.With: _with,
    }


@cache
def _child_fields(node_type: type[cst.CSTNode]) -> tuple[str, ...]:
    names = [field.name for field in fields(node_type)]
    kept = [name for name in names if _SKIPPED_WORDS.isdisjoint(name.split("_"))]
    if node_type in (cst.DictElement, cst.MatchMappingElement):
        kept.append("key")
    return tuple(kept)


@cache
def _is_node(value_type: type) -> bool:
    return issubclass(value_type, cst.CSTNode)


def _children(node: cst.CSTNode) -> list[cst.CSTNode]:
    """The child nodes that can mention or bind a name. libcst's own visitors are much slower."""
    found: list[cst.CSTNode] = []
    for name in _child_fields(type(node)):
        value = getattr(node, name)
        value_type: type = type(value)
        if value_type in (tuple, list):
            found += value
        elif _is_node(value_type):
            found.append(value)
    return found
