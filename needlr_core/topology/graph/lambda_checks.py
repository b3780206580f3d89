"""The rules about the lambdas of a graph's edges and loops."""

from collections.abc import Iterator

from .. import rules
from ..declarations import Classes, ClassRef, Lambda, Output, Site
from ..diagnostics import Diagnostic, diagnose
from .nodes import GraphNodes


def check_lambdas(nodes: GraphNodes, classes: Classes) -> Iterator[Diagnostic]:
    def check(
        function: Lambda, source: ClassRef, site: Site, part: int | None
    ) -> Iterator[Diagnostic]:
        if not function.takes_one_argument:
            yield diagnose(rules.LAMBDA_PARAMETERS, site, part, source=source.name)
        elif function.attributes and (output := classes.output_of(source)):
            for field in unknown_fields(function, output):
                hint = _hint(field, source, output, classes)
                details = {"field": field, "source": source.name, "output": output.name}
                yield diagnose(rules.UNKNOWN_FIELD, site, part, related=None, hint=hint, **details)

    for ref, node in nodes.items():
        for part, edge in enumerate(node.statement.after):
            yield from check(edge.function, edge.source, node.site, part)
        for site, loop in node.loops.items():
            yield from check(loop.function, ref, site, None)


def unknown_fields(function: Lambda, output: Output) -> list[str]:
    unknown = [name for name in function.attributes if name not in output.attributes]
    if unknown and output.is_model:
        from pydantic import BaseModel  # Slow to import, and most lambdas read only fields.

        return [name for name in unknown if name not in dir(BaseModel)]
    return unknown


def _hint(field: str, source: ClassRef, output: Output, classes: Classes) -> str:
    from difflib import get_close_matches  # Slow to import, and only failures need it.

    known = sorted(name for name in output.attributes if not name.startswith(("_", "model_")))
    if closest := get_close_matches(field, known, n=1, cutoff=0.8 if output.name == "str" else 0.6):
        return f"did you mean `{closest[0]}`?"
    declaration = classes.declaration(source)
    if output.name == "str" and declaration and not declaration.is_function:
        return f"its output is text; to get a model, give {source.name} the base Returns[...]"
    return f"it has {', '.join(known) or 'no field'}"
