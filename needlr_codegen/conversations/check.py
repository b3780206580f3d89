"""Finds the unfinished conversations that could not go on with the code as it is now."""

from collections.abc import AsyncIterator, Sequence

import click

from needlr_core import FormatError, WorkflowFactory, WorkflowResult
from needlr_core.decorators.marks import agent_id_of
from needlr_core.runtime.resume.start import resumed_state
from needlr_core.runtime.run.built import BuiltWorkflow
from needlr_core.runtime.run.declared_workflow import DeclaredWorkflow
from needlr_core.runtime.run.owner import from_factory
from needlr_core.store import ConversationInfo, Store
from needlr_core.testing import ScriptedChatClient
from needlr_core.topology.kinds import Kind
from needlr_core.topology.topology import Topology

from ..escaping import terminal
from ..project.store import open_store
from ..run.failures import safe_logging, starting
from ..run.loading import build_workflow, load_factory, placeholder_keys
from ..run.options import Code
from ..trace import words
from .listing import all_conversations, name_of

# A running one counts, because a deployment may interrupt it.
_UNFINISHED = ("running", "waiting", "interrupted", "stopped")


class Workflows:
    """The workflows of the code. Each is built when a conversation first needs it."""

    def __init__(self, factory: WorkflowFactory, topologies: Sequence[Topology]) -> None:
        self._factory = factory
        self._topologies = topologies
        self._built: dict[str, list[BuiltWorkflow]] = {}

    def problem_of(self, name: str, result: WorkflowResult) -> str | None:
        """Why the run could not go on in the workflow of that name. None if it could."""
        problem = f"No workflow {name!r} is declared."
        # Approving all that waits checks that each of those tools still takes its call.
        approvals = {request.id: True for request in result.pending}
        for built in self._named(name):  # Two packages may use one name.
            try:
                built.check_states(resumed_state(built.engine, result, approvals, {}).cursor.states)
            except ValueError as error:
                problem = str(error)
            else:
                return None
        return problem

    def _named(self, name: str) -> list[BuiltWorkflow]:
        if name not in self._built:
            workflows = self._declared(name) or self._listed_pipeline(name)
            self._built[name] = [from_factory(workflow).built for workflow in workflows]
        return self._built[name]

    def _declared(self, name: str) -> list[DeclaredWorkflow]:
        return [
            build_workflow(self._factory, topology)
            for topology in self._topologies
            if f"{topology.name} {topology.kind.noun}" == name
        ]

    def _listed_pipeline(self, name: str) -> list[DeclaredWorkflow]:
        """A pipeline that the code makes from a list of agent classes is named for its stages."""
        stages = name.removesuffix(f" {Kind.SEQUENTIAL.noun}").split(", ")
        with starting(f"Cannot build the {name}"):
            classes = {
                agent_id_of(cls): cls for cls in self._factory._catalog.check_everything()[0]
            }
            if not all(stage in classes for stage in stages):
                return []
            return [self._factory.create_sequential_workflow(*(classes[stage] for stage in stages))]


async def check_conversations(url: str | None, code: Code, **filters: str | None) -> bool:
    """Print each conversation that could not go on. Returns False if there is one."""
    problems: list[str | None] = []
    with safe_logging(), placeholder_keys():
        workflows = Workflows(await load_factory(code, ScriptedChatClient({})), code.topologies)
        if url is not None:
            async with open_store(url) as store:
                async for found, problem in _checked(store, workflows, **filters):
                    problems.append(problem)
                    if problem:
                        click.echo(f"{name_of(found)}: {terminal(problem)}")
    unfinished = words.count(len(problems), "unfinished conversation")
    if misfits := sum(map(bool, problems)):
        click.echo(f"{misfits:,} of {unfinished} cannot go on.")
    else:
        click.echo(f"{unfinished} can go on." if problems else "No conversation is unfinished.")
    return not misfits


async def _checked(
    store: Store, workflows: Workflows, status: str | None, **filters: str | None
) -> AsyncIterator[tuple[ConversationInfo, str | None]]:
    # All are listed first, because one that changes meanwhile moves to the end of the list.
    unfinished = {
        (found.id, found.owner, found.tenant): found
        for wanted in _UNFINISHED
        if status in (None, wanted)
        async for found in all_conversations(store, status=wanted, **filters)
    }
    for found in unfinished.values():
        conversation = store.conversation(found.id, owner=found.owner, tenant=found.tenant)
        try:
            result = await conversation.result()
        except FormatError as error:
            yield found, str(error)
            continue
        if result and result._cursor is not None:
            yield found, workflows.problem_of(found.workflow, result)
