"""Finds the workflow that a name on the command line means."""

from collections.abc import Sequence

import click

from needlr_core.topology.diagnostics import suggest
from needlr_core.topology.naming import helper_name
from needlr_core.topology.topology import Topology

from .. import escaping


def find_workflow(name: str, workflows: Sequence[Topology], packages: Sequence[str]) -> Topology:
    """The one workflow with that declared name or helper. `packages` are those searched.

    Raises:
        click.UsageError: If there is none, or more than one.
    """
    found = [
        workflow for workflow in workflows if name == helper_name(workflow.kind, workflow.name)
    ]
    found = found or [workflow for workflow in workflows if name == workflow.name]
    if len(found) == 1:
        return found[0]
    problem = _ambiguous(name, found) if found else _unknown(name, workflows, packages)
    raise click.UsageError(escaping.terminal(problem))


def _unknown(name: str, workflows: Sequence[Topology], packages: Sequence[str]) -> str:
    known = [workflow.name for workflow in workflows]
    if name.startswith("create_"):
        known = [
            helper
            for workflow in workflows
            if (helper := helper_name(workflow.kind, workflow.name))
        ]
    return f"No workflow is named {name!r}; {suggest(name, known, packages)}"


def _ambiguous(name: str, found: Sequence[Topology]) -> str:
    problem = f"{len(found)} workflows are named {name!r}"
    helpers = [helper_name(workflow.kind, workflow.name) for workflow in found]
    if len(set(helpers)) == len(helpers):
        return f"{problem}. Give the name of a helper: {' or '.join(map(str, helpers))}."
    listed = ", ".join(
        f"{helper} (with {workflow.nodes[0].ref})"
        for helper, workflow in zip(helpers, found, strict=True)
    )
    return f"{problem}: {listed}. Give the name of a helper, and the path of its package."
