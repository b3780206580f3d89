"""Reads the arguments of `run` and `web`, and finds the workflows without importing anything."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import click

from needlr_core.discovery.modules import is_within
from needlr_core.topology.topology import Topology

from ..diagnostics import ConfigError
from ..diagrams.describe import Description, describe, find_workflow
from ..project.config import is_factory_name
from ..project.layout import select
from ..project.store import Address
from ..run.options import Code, Options


def options_of(
    message: str | None,
    kwargs: Sequence[str],
    limits: Sequence[str],
    as_json: bool,
    conversation: Address | None,
    files: Mapping[str, Path | None],
) -> Options:
    """Raises `click.UsageError` if the arguments make no sense."""
    if files["record"] and files["replay"]:
        raise click.UsageError("Give either --record or --replay.")
    recording, results = files["record"] or files["replay"], (files["save"], files["resume"])
    if conversation and any(results):
        raise click.UsageError("Give either --conversation, or --save and --resume.")
    if recording and os.path.realpath(recording) in map(os.path.realpath, filter(None, results)):
        raise click.UsageError("A recording and a result cannot share a file.")
    return Options(
        request_data=request_data_of(kwargs),
        limits=limits_of(limits),
        message=_standard_input() if message == "-" else message,
        as_json=as_json,
        conversation=conversation,
        **files,
    )


def request_data_of(kwargs: Sequence[str]) -> dict[str, str]:
    return _pairs(kwargs, "--kwarg takes NAME=TEXT.")


def limits_of(limits: Sequence[str]) -> dict[str, str]:
    return _pairs(limits, "--limit takes NAME=NUMBER.")


def _pairs(given: Sequence[str], usage: str) -> dict[str, str]:
    if not all("=" in pair for pair in given):
        raise click.UsageError(usage)
    return dict(pair.split("=", 1) for pair in given)


def _standard_input() -> str:
    try:
        return sys.stdin.buffer.read().decode("utf-8-sig") if sys.stdin else ""
    except UnicodeDecodeError:
        raise click.UsageError("The message on standard input is not utf-8 text.") from None


def find_target(name: str, factory: str | None) -> tuple[Code, Topology]:
    """The workflow in the current folder's project. `factory` replaces the configured one.

    Raises:
        click.UsageError: If no workflow has that name, or several do.
        ConfigError: If the configuration is wrong, or an error may be hiding the workflow.
    """
    found = describe((), use_cache=True)
    code = _code_of(found, factory)
    try:
        return code, find_workflow(name, code.topologies, found.packages)
    except click.UsageError:
        _raise_errors(found)
        raise


def find_code(factory: str | None) -> Code:
    """All the workflows of the project. Raises `ConfigError` if an error may be hiding one."""
    found = describe((), use_cache=True)
    _raise_errors(found)
    return _code_of(found, factory)


def _raise_errors(found: Description) -> None:
    if errors := [diagnostic for diagnostic in found.diagnostics if diagnostic.is_error]:
        raise ConfigError(errors) from None


def _code_of(found: Description, factory: str | None) -> Code:
    if factory is not None and not is_factory_name(factory):
        raise click.UsageError(f"--factory takes module:name, not {factory!r}.")
    workflows = [diagram.topology for diagram in found.diagrams]
    projects = [selection.project for selection in select(())]
    packages = [package for project in projects for package in project.packages]
    # Importing a package that has no agents could run a script.
    modules = {
        node.ref.module
        for workflow in workflows
        for node in (*workflow.nodes, *workflow.delegates)
        if node.ref
    }
    used = [
        package
        for package in packages
        if any(is_within(module, package.name) for module in modules)
    ]
    roots = [*(package.root for package in (*used, *packages)), projects[0].folder or Path.cwd()]
    return Code(
        workflows,
        roots=list(dict.fromkeys(roots)),
        packages=[package.name for package in used],
        exclude=[pattern for project in projects for pattern in project.config.exclude],
        factory=factory or projects[0].config.factory,
    )
