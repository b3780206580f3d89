"""Registers the factory with svcs. Needs the `svcs` extra."""

from collections.abc import Iterable
from typing import Any

from agent_framework import SupportsChatGetResponse
from svcs import Container, Registry

from .decorators.wiring import Member
from .factory import WorkflowFactory
from .runtime.build.agents import Configure, Resolve
from .runtime.guards import Guard
from .runtime.provider.meter import Prices

__all__ = ["using_agent_framework"]


def using_agent_framework(
    registry: Registry,
    client: SupportsChatGetResponse[Any],
    *,
    packages: str | Iterable[str] = (),
    agents: Iterable[Member] = (),
    exclude: str | Iterable[str] = (),
    configure: Configure | None = None,
    resolve: Resolve | None = None,
    input_guards: Iterable[Guard] = (),
    output_guards: Iterable[Guard] = (),
    prices: Prices | None = None,
) -> None:
    """Register `WorkflowFactory` with svcs. The arguments are those of the factory.

    Each container gets its own factory, which takes its tool instances from that container.
    The agents are discovered once, for all of them.

    Args:
        registry: The svcs registry.
        client: The chat client that the agents use.
        packages: The packages that hold the agent classes.
        agents: Agent classes to use, besides those in `packages`.
        exclude: Patterns for the modules of `packages` to leave out.
        configure: Takes an agent class, and returns settings that override its declared ones.
        resolve: Takes a tool class, and returns an instance. By default, the container's `get`.
        input_guards: Functions that change or refuse what people send.
        output_guards: Functions that change or refuse what people are told.
        prices: Takes a model's name and the `Usage` of one call, and returns its cost or None.

    Example:
        ```python
        using_agent_framework(registry, client, packages=["shop"])
        with svcs.Container(registry) as container:
            factory = container.get(WorkflowFactory)
        ```
    """
    shared = WorkflowFactory(
        client,
        packages=packages,
        agents=agents,
        exclude=exclude,
        configure=configure,
        input_guards=input_guards,
        output_guards=output_guards,
        prices=prices,
    )

    def for_container(svcs_container: Container) -> WorkflowFactory:
        return shared._resolving(resolve or svcs_container.get)

    registry.register_factory(WorkflowFactory, for_container)
