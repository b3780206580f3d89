"""Registers the factory with svcs. Needs the `svcs` extra."""

from collections.abc import Iterable
from typing import Any

from agent_framework import SupportsChatGetResponse
from svcs import Container, Registry

from .factory import WorkflowFactory
from .runtime.agent.build import Configure, Resolve

__all__ = ["using_agent_framework"]


def using_agent_framework(
    registry: Registry,
    client: SupportsChatGetResponse[Any],
    *,
    packages: str | Iterable[str] = (),
    agents: Iterable[type] = (),
    exclude: str | Iterable[str] = (),
    configure: Configure | None = None,
    resolve: Resolve | None = None,
) -> None:
    """Register `WorkflowFactory`, with the factory's own arguments.

    The factory that a container hands out gets its tool classes from that container, unless
    `resolve` is given. All of them share one discovery.
    """
    shared = WorkflowFactory(
        client, packages=packages, agents=agents, exclude=exclude, configure=configure
    )

    def for_container(svcs_container: Container) -> WorkflowFactory:
        return shared._resolving(resolve or svcs_container.get)

    registry.register_factory(WorkflowFactory, for_container)
