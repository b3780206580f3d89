"""What a mention could name, where that is declared, and how to describe it."""

import ast
import re
import warnings
from collections.abc import Iterator

from needlr_core.topology.assemble import Member, members_by_workflow
from needlr_core.topology.checker import Checker
from needlr_core.topology.declarations import ClassRef, Declaration, Site
from needlr_core.topology.kinds import Kind
from needlr_core.topology.naming import helper_name

from ..diagnostics import Place
from ..scan.parse.text import decode
from .cursor import Mention
from .lines import split_lines
from .project import OpenProject


class Names:
    """Looks up one mention, which is in the file at `path`."""

    def __init__(self, project: OpenProject, path: str, mention: Mention) -> None:
        self._analysis, self._sources = project.analysis, project.sources
        self._classes = project.analysis.classes
        module = project.sources.module_at(path)
        self._site = Site(ClassRef(module, "")) if module else None
        self._mention = mention
        self._name = _value_of(mention)

    def choices(self) -> Iterator[tuple[str, str]]:
        """Each name that could stand here, with a few words about it."""
        if wanted := self._mention.kind:
            for (kind, name), members in members_by_workflow(self._classes.everything()).items():
                if kind is wanted:
                    names = ", ".join(member.agent.agent_id for member in members)
                    yield name, f"{kind.noun} of {names}"
            return
        for declaration in self._classes.everything():
            if declaration.is_agent or (declaration.is_function and self._may_be_function):
                is_short = "." not in self._name and self._find(declaration.ref.name) is declaration
                yield (
                    declaration.ref.name if is_short else str(declaration.ref),
                    f"{_role(declaration)} {declaration.ref}",
                )

    def places(self) -> list[Place]:
        """The declaration of a class or a function, or each decorator that joins a workflow."""
        if kind := self._mention.kind:
            return [self._analysis.place_of(member.site) for member in self._members(kind)]
        found = self._find(self._name)
        return [self._place_of_name(found)] if found else []

    def description(self) -> str:
        """Plain text, which is empty if the name means nothing."""
        if kind := self._mention.kind:
            return "\n".join(self._describe_workflow(kind))
        found = self._find(self._name)
        return "\n".join(_describe(found)) if found else ""

    @property
    def _may_be_function(self) -> bool:
        return self._mention.parameter == "output_from"

    def _place_of_name(self, found: Declaration) -> Place:
        """The name after `class` or `def`. The analysis knows only where the decorators are."""
        place = self._analysis.place_of(Site(found.ref, len(found.statements) - 1))
        lines = split_lines(decode(self._sources.modules[found.ref.module].data))
        header = re.compile(rf"\s*(?:class|def|async\s+def)\s+({re.escape(found.ref.name)})\b")
        for number, line in enumerate(lines[place.line - 1 :], place.line):
            if name := header.match(line):
                return Place(place.path, number, name.start(1) + 1, line, number, name.end(1) + 1)
        return place

    def _members(self, kind: Kind) -> list[Member]:
        return self._analysis.assembler.members_of(kind, self._name)

    def _find(self, name: str) -> Declaration | None:
        namesakes = self._classes.named(name.rpartition(".")[2])
        if self._may_be_function:
            for namesake in namesakes:
                if namesake.is_function and name in (namesake.ref.name, str(namesake.ref)):
                    return namesake
        # A new checker, so that a half-typed name adds no diagnostic to the analysis.
        ref = Checker(self._classes).find_agent(name, self._site) if namesakes else None
        return ref and self._classes.declaration(ref)

    def _describe_workflow(self, kind: Kind) -> Iterator[str]:
        if not (members := self._members(kind)):
            return
        yield f"{kind.noun} {self._name!r}"
        for number, member in enumerate(members, 1):
            bullet = f"{number}." if kind.is_ordered else "-"
            role = "moderator" if member.is_moderator else _role(member.agent)
            yield f"{bullet} {member.agent.agent_id} ({role})"
        if helper := helper_name(kind, self._name):
            yield f"Helper: {helper}"


def _describe(found: Declaration) -> Iterator[str]:
    yield f"{_role(found)} {found.ref}"
    if found.agent_id != found.ref.name:
        yield f"Id: {found.agent_id}"
    for label, links in (("Hands off to", found.handoffs), ("Delegates to", found.delegations)):
        targets = [link.target for link in links.values()]
        if names := [target if isinstance(target, str) else target.name for target in targets]:
            yield f"{label}: {', '.join(names)}"
    for membership in found.memberships.values():
        yield f"In {membership.kind.noun} {membership.name!r}"


def _role(found: Declaration) -> str:
    if found.is_function:
        return "function"
    return "person" if found.is_person else "subworkflow" if found.subworkflow else "agent"


def _value_of(mention: Mention) -> str:
    try:
        with warnings.catch_warnings(action="ignore"):  # It may have an invalid escape.
            return str(ast.literal_eval(mention.quote + mention.body + mention.quote))
    except (SyntaxError, ValueError):
        return mention.body
