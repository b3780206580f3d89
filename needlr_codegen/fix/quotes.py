"""Turns a target that is not defined yet into a string."""

from needlr_core.topology.declarations import ClassRef

from ..scan.analysis import Analysis
from ..scan.parse import forms
from ..scan.parse.forms import Expr, root_of, with_root
from ..scan.parse.summary import END, STAR
from ..scan.resolve.symbols import Symbols
from ..scan.resolve.values import ProjectClass, ProjectFunction
from .edits import Code, Edit, NoFixError, Remedy
from .names import Names


def quote_target(analysis: Analysis, names: Names, module: str, node_id: int) -> Remedy:
    """`node_id` is that of the decorator's argument."""
    code = Code(analysis.parsed, module)
    for definition in code.module.definitions:
        for decorator in definition.decorators:
            if decorator.arguments and node_id in decorator.argument_ids:
                keyword, expr = decorator.arguments[decorator.argument_ids.index(node_id)]
                ref = _meant(analysis, names, code, expr, definition.step)
                declaration = analysis.classes.declaration(ref)
                if declaration is None or (declaration.is_function and keyword != "output_from"):
                    raise NoFixError
                place = code.locate(node_id)
                written = code.text_at(place)  # Refuses several lines, which may hold a comment.
                text = code.quoted(_shortest_name(analysis, module, ref))
                return Remedy(f"Change {written} to {text}", (Edit(place, text),))
    raise NoFixError


def _meant(analysis: Analysis, names: Names, code: Code, expr: Expr, step: int) -> ClassRef:
    if not isinstance(root := root_of(expr), forms.Name):
        raise NoFixError
    bindings = [binding for binding in code.module.bindings_of(root.name) if binding.name != STAR]
    match bindings:
        case [] if expr is root:
            match analysis.classes.named(root.name):
                case [only]:
                    return only.ref
                case []:
                    return names.agent_near(root.name)
            raise NoFixError
        case [binding] if isinstance(binding.value, forms.TypingOnly):
            expr = with_root(expr, binding.value.value)
        case [binding] if binding.step >= step:
            pass
        case _:  # Such as an import in a circle, which would still fail with a quoted target.
            raise NoFixError
    symbols = Symbols(analysis.parsed, decorators_only=False)
    match symbols.evaluate(code.module, expr, END):
        case (ProjectClass() as cls,):
            return ClassRef(cls.module, symbols.class_summary(cls)[1].name)
        case (ProjectFunction() as function,) if analysis.classes.named(function.name):
            return ClassRef(function.module, function.name)
    raise NoFixError


def _shortest_name(analysis: Analysis, module: str, ref: ClassRef) -> str:
    """The class's name if that can mean no other class in this module, or else its path."""
    local = analysis.classes.defined_in(module, ref.name)
    meanings = [local] if local else [namesake.ref for namesake in analysis.classes.named(ref.name)]
    return ref.name if meanings == [ref] else str(ref)
