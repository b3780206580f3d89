"""Finds the workflow that `needlr-gen run` is to run, without importing anything."""

from pathlib import Path

import click

from needlr_core.discovery.modules import is_within

from ..diagnostics import ConfigError
from ..project.layout import select
from ..run.options import Target
from .lookup import find_workflow
from .show import describe


def find_target(name: str, factory: str | None) -> Target:
    """The workflow in the current folder's project. `factory` replaces the configured one.

    Raises:
        click.UsageError: If no workflow has that name, or several do.
        ConfigError: If the configuration is wrong, or an error may be hiding the workflow.
    """
    found = describe((), use_cache=True)
    workflows = [each.topology for each in found.diagrams]
    try:
        topology = find_workflow(name, workflows, found.packages)
    except click.UsageError:
        if errors := [each for each in found.diagnostics if each.is_error]:
            raise ConfigError(errors) from None
        raise
    projects = [selection.project for selection in select(())]
    packages = [package for project in projects for package in project.packages]
    # Importing a package that has no agents could run a script.
    modules = {
        node.ref.module for each in workflows for node in (*each.nodes, *each.delegates) if node.ref
    }
    used = [each for each in packages if any(is_within(module, each.name) for module in modules)]
    roots = [*(each.root for each in (*used, *packages)), projects[0].folder or Path.cwd()]
    return Target(
        topology,
        roots=list(dict.fromkeys(roots)),
        packages=[each.name for each in used],
        exclude=[pattern for project in projects for pattern in project.config.exclude],
        factory=factory or projects[0].config.factory,
    )
