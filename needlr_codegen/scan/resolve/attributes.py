"""Reads what a type has: the attributes of an output, and the required fields of a state."""

from collections.abc import Iterator

from needlr_core.topology.declarations import ClassRef, Output
from needlr_core.topology.lambdas import ADDS_ATTRIBUTES, BUILTIN_OUTPUTS, either

from ..parse import forms
from ..parse.forms import Expr, last_name
from ..parse.summary import ClassSummary, Field
from .annotations import AnnotationReader
from .lineage import Lineage, is_known
from .modules import ParsedModule, ParsedModules
from .symbols import Symbols
from .types import ANY, NONE, Type
from .values import Deferred, Imported, ProjectClass, ProjectFunction

_MODEL = {"pydantic.BaseModel", "pydantic.main.BaseModel"}
_EMPTY_BASES = {"typing.Generic", "abc.ABC", "builtins.object"}
_DATACLASS = (Imported("dataclasses.dataclass"),)
_PYDANTIC_FIELD = ((Imported("pydantic.Field"),), (Imported("pydantic.fields.Field"),))


class AttributeReader:
    """Where it cannot be sure, it answers so that no rule is broken."""

    def __init__(self, parsed: ParsedModules) -> None:
        self.symbols = Symbols(parsed, decorators_only=False, as_type_checker=True)
        self.annotations = AnnotationReader(self.symbols)
        self.lineage = Lineage(self.symbols, self.annotations)

    def output_type(self, ref: ClassRef) -> Type:
        """The type of a member's output: its `Returns`, or what its function returns."""
        match self.symbols.exported(ref.module, ref.name):
            case (ProjectClass() as cls,):
                return self.lineage.output(cls)
            case (ProjectFunction() as function,):
                module, summary = self.symbols.function_summary(function)
                return self.annotations.in_signature(module, summary, summary.result)
        return ANY

    def output_of(self, ref: ClassRef) -> Output | None:
        """It must agree with `discovery.outputs`, which reads a live member."""
        return either(list(map(self._output, self.output_type(ref).options)))

    def _output(self, option: Type) -> Output | None:
        if option.module == "builtins" or option == NONE:
            return BUILTIN_OUTPUTS.get(option.name)
        if option.cls is None:
            return None
        outside = {base.path for base in self.lineage.outside_bases(option.cls)}
        owners = list(map(self.symbols.class_summary, self.lineage.ancestors(option.cls)))
        decorators = [
            self.symbols.evaluate(module, decorator.callee, owner.step)
            for module, owner in owners
            for decorator in owner.decorators
        ]
        names = {name for _, owner in owners for name in owner.attributes}
        names |= {field.name for _, owner in owners for field in owner.fields}
        is_model = bool(outside & _MODEL)
        is_plain = outside <= _MODEL | _EMPTY_BASES and set(decorators) <= {_DATACLASS}
        is_open = names & ADDS_ATTRIBUTES or any(_may_allow_extra(owner) for _, owner in owners)
        if is_open or not is_plain or not (is_model or decorators):
            return None
        return Output(option.name, frozenset(names), is_model)

    def required_fields(self, model: ProjectClass) -> Iterator[str]:
        """The fields that surely have no default."""
        if self.lineage.has_unread_base(model):
            return
        owners = list(map(self.symbols.class_summary, self.lineage.ancestors(model)))
        assigned = {name for _, owner in owners for name in owner.attributes}
        seen = {"model_config"}
        for module, owner in owners:
            for field in reversed(owner.fields):
                if field.name not in seen and not field.name.startswith("_"):
                    seen.add(field.name)
                    has_default = (
                        self._gives_default(module, field.default, owner.step)
                        if field.default
                        else field.name in assigned
                    )
                    if not has_default and self._is_plain(module, field, owner.step):
                        yield field.name

    def _gives_default(self, module: ParsedModule, value: Expr, step: int) -> bool:
        match value:
            case forms.Call(callee, arguments):
                keywords = {argument.keyword for argument in arguments}
                is_field = self.symbols.evaluate(module, callee, step) in _PYDANTIC_FIELD
                return not is_field or bool(
                    keywords & {None, "*", "**", "default", "default_factory"}
                )
        return True

    def _is_plain(self, module: ParsedModule, field: Field, step: int) -> bool:
        """Whether the annotation surely makes a field, and holds no default as `Annotated` can."""
        written = field.annotation
        while isinstance(written, forms.Quoted):
            written = written.value
        if isinstance(written, forms.Either):
            return True
        head = written.base if isinstance(written, forms.Subscript) else written
        match self.symbols.evaluate(module, head, step):
            case (Deferred(),):  # An alias.
                return False
            case (Imported(path),) if path.endswith((".Annotated", ".ClassVar", ".Final")):
                return False
        found = self.annotations.read(module, written, step)
        return found.cls is not None or is_known(found)


def _may_allow_extra(cls: ClassSummary) -> bool:
    if (
        forms.Const("allow") in cls.bases
        or {"Config", "__pydantic_config__"} & cls.attributes.keys()
    ):
        return True
    match cls.attributes.get("model_config"):
        case None:
            return False
        case forms.Call(callee, arguments) if last_name(callee) == "ConfigDict":
            closed = forms.Const("forbid"), forms.Const("ignore")
            return any(
                keyword in (None, "*", "**", "extra") and value not in closed
                for keyword, value in arguments
            )
    return True
