"""Finds the fix of each diagnostic that has a certain one."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial

from needlr_core.topology import rules
from needlr_core.topology.declarations import Site
from needlr_core.topology.diagnostics import Diagnostic

from ..diagnostics import FileDiagnostic, Place
from ..project.sources import Sources
from ..scan.analysis import Analysis
from ..scan.parse.text import encoding_of
from ..scan.resolve.arguments import QUOTE_IT
from .agents import add_agent
from .edits import Fix, NoFixError, Remedy
from .fields import respell_field
from .names import Names
from .quotes import quote_target


def fixes_of(analysis: Analysis, sources: Sources) -> Iterator[Fix]:
    """The fixes that seem certain. Each changes one file. `try_fixes` checks their result."""
    encoding = cache(lambda module: encoding_of(sources.modules[module].data))
    modules = {source.path: name for name, source in sources.modules.items()}
    reported: dict[tuple[str, str], list[FileDiagnostic]] = {}
    for diagnostic in analysis.diagnostics:
        reported.setdefault((diagnostic.code, diagnostic.message), []).append(diagnostic)
    for module, node_id, found, mend in _attempts(analysis, Names(analysis, sources)):
        with suppress(NoFixError, UnicodeError):
            alike = reported.get((found.code, found.message), [])
            diagnostic = _reported_at(analysis.parsed.locate(module, node_id), alike)
            title, edits = mend()
            for place, text in edits:
                text.encode(encoding(modules[place.path]))  # The encoding may not have a letter.
            yield Fix(diagnostic, title, edits)


def _attempts(
    analysis: Analysis, names: Names
) -> Iterator[tuple[str, int, Diagnostic, Callable[[], Remedy]]]:
    """Each broken rule that may have a fix, after its module and the syntax that it lies in."""
    for module, node_id, found in analysis.classes.diagnostics:
        if found.code == rules.FORWARD_REFERENCE.code and found.hint == QUOTE_IT:
            yield module, node_id, found, partial(quote_target, analysis, names, module, node_id)
    menders: dict[str, Callable[[Diagnostic, Site], Remedy]] = {
        rules.MISSING_AGENT.code: partial(add_agent, analysis),
        rules.NOT_AN_AGENT.code: partial(add_agent, analysis),
        rules.UNKNOWN_TARGET.code: names.target,
        rules.UNKNOWN_SUBWORKFLOW.code: names.subworkflow,
        rules.UNKNOWN_OUTPUT.code: names.output,
        rules.UNKNOWN_FIELD.code: partial(respell_field, analysis),
        rules.LONE_MEMBER.code: names.membership,
        rules.CASE_VARIANT.code: names.membership,
        rules.MISSPELT_NAME.code: names.membership,
        rules.LONE_MODERATOR.code: names.membership,
        rules.NOT_IN_GRAPH.code: names.membership,
        rules.LOOP_WITHOUT_NODE.code: names.membership,
    }
    for found in analysis.assembler.diagnostics:
        if (site := found.site) and (mend := menders.get(found.code)):
            node_id = analysis.classes.statements[site].node_id
            yield site.ref.module, node_id, found, partial(mend, found, site)


def _reported_at(around: Place, diagnostics: list[FileDiagnostic]) -> FileDiagnostic:
    """The diagnostic that is reported inside that place. An ignored rule has none, so no fix."""
    for diagnostic in diagnostics:
        place = diagnostic.place
        if place.path == around.path and around.line <= place.line <= around.end_line:
            return diagnostic
    raise NoFixError
