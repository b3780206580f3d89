"""The factory, which turns declarations into workflows."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from types import FunctionType
from typing import Any, Protocol, Self, Unpack, overload

from agent_framework import (
    Agent,
    SupportsAgentRun,
    SupportsChatGetResponse,
)

from .controls import NO_LIMITS
from .decorators.marks import agent_id_of
from .decorators.wiring import Member
from .discovery.catalog import Catalog, LiveTopology
from .errors import TopologyError
from .options import WorkflowOptions, check_options, require
from .runtime.agent.lone_agent import alone
from .runtime.build.agent_wiring import Stage
from .runtime.build.agents import AgentBuilder, Configure, Resolve
from .runtime.build.checks import check_agent_class
from .runtime.build.engines import EngineBuilder, GraphPlans
from .runtime.guards import Guard, Guards
from .runtime.provider.meter import Prices
from .runtime.resume.spent_approvals import SpentApprovals
from .runtime.run.built import BuiltWorkflow
from .runtime.run.declared_workflow import DeclaredWorkflow, TypedWorkflow
from .runtime.workflow.executors import workflow_of
from .topology import rules
from .topology.diagnostics import diagnose, repeats
from .topology.kinds import Kind
from .type_variables import Answer_co, Data_contra, Message_contra


class WorkflowFactory:
    """Builds Agent Framework workflows from declared agents.

    Make one at start-up and share it, between threads too. It uses no global registry.

    Args:
        client: The Agent Framework chat client that the agents use.
        packages: Dotted names of packages or modules. Their module-level agents are discovered.
        agents: More agent classes and function nodes, for scripts and notebooks.
        exclude: Patterns of dotted module names to skip, such as `"*.tests"`.
        configure: Called with each agent class as the agent is built. It returns the
            `AgentOverrides` that replace declared settings, or None.
        resolve: Called with a tool class, and returns an instance. By default, the class is
            called with no arguments.
        input_guards: Functions that get each message and each person's answer, before anything
            runs. Each returns the text to use, or raises `RefusedError`.
        output_guards: The same, for each reply of a public turn and each question to the user.
        prices: Called with a model's name and the `Usage` of one call. It returns the cost as a
            `Decimal`, or None if that is not known. Without it, no cost is known.

    Raises:
        TypeError: An argument has the wrong type.

    Example:
        ```python
        factory = WorkflowFactory(client, packages=["shop"])
        workflow = factory.create_handoff_workflow(TriageAgent)
        result = await run_workflow(workflow, "I was charged twice.")
        ```
    """

    def __init__(
        self,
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
        require(agents, Iterable, "agents must be a list of classes")
        classes = list(agents)
        for cls in classes:
            require(cls, (type, FunctionType), "agents must hold classes, or functions of graphs")
        self._catalog = Catalog(_names(packages, "packages"), classes, _names(exclude, "exclude"))
        self._builder = AgentBuilder.for_client(client).adjusted(configure, resolve)
        self._guards = Guards().extended(input_guards, output_guards)
        if prices is not None and not callable(prices):
            raise TypeError(f"prices must be a function of a model and a Usage, not {prices!r}")
        self._prices = prices
        self._plans = GraphPlans()
        self._spent_approvals = SpentApprovals()
        self._forced_resolve: Resolve | None = None

    def create_handoff_workflow(
        self,
        initial_agent: type | str,
        *,
        max_iterations: int = 10,
        **options: Unpack[WorkflowOptions],
    ) -> DeclaredWorkflow:
        """Build a workflow in which each agent may hand the conversation to another.

        It holds every agent that `initial_agent` can reach through `@handoffs_to`. A run ends
        when an agent answers without a handoff.

        Args:
            initial_agent: The agent that speaks first: its class, class name or dotted path.
            max_iterations: The most turns that one run may take.
            **options: See `WorkflowOptions`.

        Raises:
            TopologyError: The agent is unknown or has no handoff, or a rule is broken.
            TypeError: An argument has the wrong type, or an option is unknown.
            ValueError: `max_iterations` is less than 1.

        Example:
            ```python
            workflow = factory.create_handoff_workflow(TriageAgent, max_iterations=5)
            ```
        """
        _check_limit(max_iterations)
        require(initial_agent, (type, str), "initial_agent must be a class or its name")
        return self._build(self._catalog.handoff(initial_agent), options, max_turns=max_iterations)

    def create_group_chat_workflow(
        self, group_name: str, max_iterations: int = 10, **options: Unpack[WorkflowOptions]
    ) -> DeclaredWorkflow:
        """Build a chat whose members speak in turn, or as its moderator picks them.

        Args:
            group_name: The name that the members give to `@group_chat_member`.
            max_iterations: The most turns that one run may take. It counts turns, not rounds,
                and not those of a moderator.
            **options: See `WorkflowOptions`.

        Raises:
            TopologyError: No chat has this name, or a rule is broken.
            TypeError: An argument has the wrong type, or an option is unknown.
            ValueError: `max_iterations` is less than 1.

        Example:
            ```python
            workflow = factory.create_group_chat_workflow("review", max_iterations=6)
            ```
        """
        _check_limit(max_iterations)
        require(group_name, str, "group_name must be a string")
        live = self._catalog.named_workflow(Kind.GROUP_CHAT, _plain(group_name))
        return self._build(live, options, max_turns=max_iterations)

    @overload
    def create_sequential_workflow(
        self, pipeline_name: str, *, previous_only: bool = False, **options: Unpack[WorkflowOptions]
    ) -> DeclaredWorkflow: ...
    @overload
    def create_sequential_workflow(
        self, *agents: Stage, previous_only: bool = False, **options: Unpack[WorkflowOptions]
    ) -> DeclaredWorkflow: ...
    def create_sequential_workflow(
        self,
        *agents: Any,
        pipeline_name: str | None = None,
        previous_only: bool = False,
        **options: Any,
    ) -> DeclaredWorkflow:
        """Build a pipeline, in which each stage speaks once, in order.

        Args:
            *agents: The stages in order, as agent classes or Agent Framework agents.
            pipeline_name: Instead of `agents`, the name that the stages give to
                `@sequence_member`. It may be passed by position.
            previous_only: Show the first stage only the new message, and each later stage only
                the text of the stage before. By default, each sees the whole conversation.
            **options: See `WorkflowOptions`.

        Raises:
            TopologyError: No pipeline has this name, or a rule is broken.
            TypeError: A stage is not an agent or a class, or an option is unknown.
            ValueError: Neither a name nor a stage is given.

        Example:
            ```python
            declared = factory.create_sequential_workflow("news")
            listed = factory.create_sequential_workflow(WriterAgent, EditorAgent)
            ```
        """
        given: Sequence[Any] = agents if pipeline_name is None else (pipeline_name, *agents)
        if len(given) == 1 and isinstance(given[0], str):
            live = self._catalog.named_workflow(Kind.SEQUENTIAL, _plain(given[0]))
        else:
            live = self._listed_pipeline(given)
        return self._build(live, options, previous_only=previous_only)

    def create_graph_workflow(
        self, graph_name: str, **options: Unpack[WorkflowOptions]
    ) -> DeclaredWorkflow:
        """Build a graph, in which each node starts as soon as its own edges are settled.

        Args:
            graph_name: The name that the nodes give to `@graph_node`.
            **options: See `WorkflowOptions`.

        Raises:
            TopologyError: No graph has this name, a rule is broken, or a type cannot fit.
            TypeError: An argument has the wrong type, or an option is unknown.

        Example:
            ```python
            workflow = factory.create_graph_workflow("article")
            ```
        """
        require(graph_name, str, "graph_name must be a string")
        return self._build(self._catalog.named_workflow(Kind.GRAPH, _plain(graph_name)), options)

    def create_delegation_workflow(
        self, agent: type | str, **options: Unpack[WorkflowOptions]
    ) -> DeclaredWorkflow:
        """Build a workflow in which one agent takes one turn, with its delegates.

        Args:
            agent: The agent with `@delegates_to`: its class, class name or dotted path.
            **options: See `WorkflowOptions`.

        Raises:
            TopologyError: The agent is unknown or has no delegate, or a rule is broken.
            TypeError: An argument has the wrong type, or an option is unknown.

        Example:
            ```python
            workflow = factory.create_delegation_workflow(ManagerAgent)
            ```
        """
        require(agent, (type, str), "agent must be a class or its name")
        return self._build(self._catalog.delegation(agent), options)

    def create_agent(self, agent_class: type) -> Agent[Any]:
        """Build one Agent Framework agent, without its handoffs or stop conditions.

        Args:
            agent_class: A class with `@agent`. It does not have to be in `packages`.

        Raises:
            TopologyError: The class has no `@agent`, its name is blank, or two of its tools have
                the same name.
            TypeError: `agent_class` is not a class.
        """
        require(agent_class, type, "agent_class must be a class")
        self._catalog.check_agents([agent_class])
        return alone(self._builder.build(agent_class))

    def validate(self) -> None:
        """Import every module of `packages`, and check every declaration. Call it at start-up.

        It calls the factory's `configure` to learn each agent's tools, but builds no tool class.

        Raises:
            TopologyError: At least one rule is broken. It lists all the errors.
        """
        classes, errors = self._catalog.check_everything()
        for cls in classes:
            errors += check_agent_class(cls, self._builder)
        for name in () if errors else self._catalog.names_of(Kind.GRAPH):
            try:
                self._plans.of(self._catalog.named_workflow(Kind.GRAPH, name))
            except TopologyError as error:
                errors += error._diagnostics
        if errors:
            raise TopologyError(errors)

    def _resolving(self, resolve: Resolve, *, always: bool = False) -> Self:
        """A copy that builds tool classes with `resolve`, and shares what this one discovers.

        With `always`, `resolve` also replaces a workflow's own `resolve` option.
        """
        derived = copy(self)
        derived._builder = self._builder.adjusted(None, resolve)
        derived._forced_resolve = resolve if always else None
        return derived

    def _listed_pipeline(self, stages: Sequence[Any]) -> LiveTopology:
        if not stages:
            raise ValueError("A pipeline needs a name, or at least one agent.")
        for stage in stages:
            require(stage, (type, SupportsAgentRun), "a stage must be an agent or an agent class")
        live = self._catalog.listed_pipeline(
            [(_id_of(stage), stage if isinstance(stage, type) else None) for stage in stages]
        )
        clashes = [
            diagnose(
                rules.REPEATED_ID,
                None,
                agent=f"stage {stages.index(first) + 1}",
                other=f"stage {stages.index(again) + 1}",
                id=_id_of(again),
                workflow="this pipeline",
            )
            for first, again in repeats(stages, key=_id_of)
            if first is not again
        ]
        if clashes:
            raise TopologyError(clashes)
        return live._replace(classes={**live.classes, **{_id_of(stage): stage for stage in stages}})

    def _build(
        self,
        live: LiveTopology,
        options: Mapping[str, Any],
        *,
        max_turns: int | None = None,
        previous_only: bool = False,
    ) -> DeclaredWorkflow:
        check_options(options)
        given = list(options.get("termination_conditions") or ())
        limits, storage = options.get("limits") or NO_LIMITS, options.get("checkpoint_storage")
        resolve = self._forced_resolve or options.get("resolve")
        builder = self._builder.adjusted(options.get("configure"), resolve)
        guards = self._guards.extended(
            options.get("input_guards", ()), options.get("output_guards", ())
        )
        engines = EngineBuilder(live, builder, given, self._plans)
        engine = engines.build(max_turns, previous_only=previous_only)
        built = BuiltWorkflow(live, engine, limits, guards, self._spent_approvals, self._prices)
        return workflow_of(live.topology, built, storage)


class CreatesWorkflow(Protocol[Message_contra, Answer_co, Data_contra]):
    """A function such as a generated helper. With `Callable`, mypy would not apply `Exactly`."""

    def __call__(
        self, factory: WorkflowFactory, /
    ) -> TypedWorkflow[Message_contra, Answer_co, Data_contra]: ...


def _id_of(stage: Stage) -> str:
    return agent_id_of(stage) if isinstance(stage, type) else stage.name or stage.id


def _plain(name: str) -> str:
    """The text of a `str` subclass, such as an enum member, as a plain `str`."""
    return str.__str__(name)


def _names(value: str | Iterable[str], parameter: str) -> list[str]:
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    for name in names:
        require(name, str, f"{parameter} must hold dotted names")
    return list(dict.fromkeys(names))


def _check_limit(max_iterations: int) -> None:
    require(max_iterations, int, "max_iterations must be an integer")
    if max_iterations < 1:
        raise ValueError(f"max_iterations must be at least 1, not {max_iterations}")
