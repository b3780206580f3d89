"""The factory, which turns declarations into workflows."""

from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from typing import Any, Self, TypedDict, Unpack, assert_never, overload

from agent_framework import (
    Agent,
    CheckpointStorage,
    FunctionTool,
    SupportsAgentRun,
    SupportsChatGetResponse,
    Workflow,
)

from .discovery.catalog import Catalog
from .errors import TopologyError
from .marks import agent_id_of, description_of
from .runtime.agent.build import AgentBuilder, Configure, Resolve
from .runtime.agent.handoffs import Handoffs
from .runtime.agent.turn import Participant
from .runtime.conditions import Conditions, condition_marks, create_condition
from .runtime.executor import WorkflowRuntime, build_workflow
from .runtime.routing import Routing
from .termination import TerminationCondition
from .topology import rules
from .topology.assemble import repeats
from .topology.diagnostics import diagnose
from .topology.kinds import Kind
from .topology.topology import Topology, pipeline

Stage = type | SupportsAgentRun


class WorkflowOptions(TypedDict, total=False):
    """Settings for one workflow."""

    # Instances that see every agent's turns.
    termination_conditions: Sequence[TerminationCondition]
    checkpoint_storage: CheckpointStorage | None
    # Applies after the factory's `configure`.
    configure: Configure | None
    # Replaces the factory's `resolve`.
    resolve: Resolve | None


class WorkflowFactory:
    """Builds workflows from declared agents. It owns all that it knows, and is safe to share.

    Agents are the module-level classes of `packages` (dotted names, less the `exclude`
    patterns), and the classes in `agents`. `configure(agent_class)` may override an agent's
    settings as it is built, and `resolve(tool_class)` builds its tool classes.
    """

    def __init__(
        self,
        client: SupportsChatGetResponse[Any],
        *,
        packages: str | Iterable[str] = (),
        agents: Iterable[type] = (),
        exclude: str | Iterable[str] = (),
        configure: Configure | None = None,
        resolve: Resolve | None = None,
    ) -> None:
        _require(agents, Iterable, "agents must be a list of classes")
        classes = list(agents)
        for cls in classes:
            _require(cls, type, "agents must hold classes")
        self._catalog = Catalog(_names(packages, "packages"), classes, _names(exclude, "exclude"))
        self._builder = AgentBuilder.for_client(client).adjusted(configure, resolve)
        self._forced_resolve: Resolve | None = None

    def create_handoff_workflow(
        self,
        initial_agent: type | str,
        *,
        max_iterations: int = 10,
        **options: Unpack[WorkflowOptions],
    ) -> Workflow:
        """Every agent that `initial_agent` can reach. Ends when one answers without a handoff."""
        _check_limit(max_iterations)
        _require(initial_agent, (type, str), "initial_agent must be a class or its name")
        topology, classes = self._catalog.handoff(initial_agent)
        return self._build(topology, classes, options, max_turns=max_iterations)

    def create_group_chat_workflow(
        self, group_name: str, max_iterations: int = 10, **options: Unpack[WorkflowOptions]
    ) -> Workflow:
        """A round-robin chat. `max_iterations` counts single turns, not rounds."""
        _check_limit(max_iterations)
        _require(group_name, str, "group_name must be a string")
        topology, classes = self._catalog.named_workflow(Kind.GROUP_CHAT, _plain(group_name))
        return self._build(topology, classes, options, max_turns=max_iterations)

    @overload
    def create_sequential_workflow(
        self, pipeline_name: str, *, previous_only: bool = False, **options: Unpack[WorkflowOptions]
    ) -> Workflow: ...
    @overload
    def create_sequential_workflow(
        self, *agents: Stage, previous_only: bool = False, **options: Unpack[WorkflowOptions]
    ) -> Workflow: ...
    def create_sequential_workflow(
        self,
        *agents: Any,
        pipeline_name: str | None = None,
        previous_only: bool = False,
        **options: Any,
    ) -> Workflow:
        """The named pipeline, or one of the given agents and agent classes.

        With `previous_only`, the first stage sees only the new message, and each later one only
        the text of the stage before.
        """
        given: Sequence[Any] = agents if pipeline_name is None else (pipeline_name, *agents)
        stages: Mapping[str, Stage]
        if len(given) == 1 and isinstance(given[0], str):
            topology, stages = self._catalog.named_workflow(Kind.SEQUENTIAL, _plain(given[0]))
        else:
            self._check_stages(given)
            ids = list(map(_id_of, given))
            stages = dict(zip(ids, given, strict=True))
            topology = pipeline(", ".join(ids), [(agent_id, None) for agent_id in ids])
        return self._build(topology, stages, options, previous_only=previous_only)

    def create_agent(self, agent_class: type) -> Agent[Any]:
        """One agent on its own, without handoffs or conditions."""
        _require(agent_class, type, "agent_class must be a class")
        self._catalog.check_agents([agent_class])
        return self._builder.build(agent_class)

    def validate(self) -> None:
        """Import and check everything, for start-up. Raises `TopologyError` with all the errors."""
        classes, errors = self._catalog.check_everything()
        for cls in classes:
            for mark in condition_marks(cls):
                try:
                    create_condition(cls, mark)
                except TopologyError as error:
                    errors += error._diagnostics
        if errors:
            raise TopologyError(errors)

    def _resolving(self, resolve: Resolve, *, always: bool = False) -> Self:
        """A factory that shares what this one has discovered, but builds tool classes its own way.

        With `always`, a workflow's own `resolve` option gives way too.
        """
        derived = copy(self)
        derived._builder = self._builder.adjusted(None, resolve)
        derived._forced_resolve = resolve if always else None
        return derived

    def _check_stages(self, stages: Sequence[Any]) -> None:
        if not stages:
            raise ValueError("A pipeline needs a name, or at least one agent.")
        for stage in stages:
            _require(stage, (type, SupportsAgentRun), "a stage must be an agent or an agent class")
        self._catalog.check_agents([stage for stage in stages if isinstance(stage, type)])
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

    def _build(
        self,
        topology: Topology,
        members: Mapping[str, Stage],
        options: Mapping[str, Any],
        *,
        max_turns: int | None = None,
        previous_only: bool = False,
    ) -> Workflow:
        if unknown := options.keys() - WorkflowOptions.__optional_keys__:
            known = sorted(WorkflowOptions.__optional_keys__)
            raise TypeError(
                f"Unknown workflow options {sorted(unknown)}; the known ones are {known}"
            )
        given = options.get("termination_conditions") or ()
        _require(given, Iterable, "termination_conditions must be a list of conditions")
        storage = options.get("checkpoint_storage")
        if storage is not None and not hasattr(storage, "save"):
            raise TypeError(f"checkpoint_storage must be a CheckpointStorage, not {storage!r}")
        conditions = Conditions(
            [member for member in members.values() if isinstance(member, type)],
            given,
            members,
            is_chat=topology.kind.uses_chat_conditions,
        )
        resolve = self._forced_resolve or options.get("resolve")
        builder = self._builder.adjusted(options.get("configure"), resolve)
        handoffs = _handoff_reasons(topology, members)
        participants = {
            agent_id: _participant(builder.build(member), handoffs.get(agent_id, {}))
            if isinstance(member, type)
            else Participant(member, Handoffs({}))
            for agent_id, member in members.items()
        }
        routing = Routing.of(topology, max_turns, previous_only=previous_only)
        runtime = WorkflowRuntime(routing, participants, conditions)
        return build_workflow(topology.name, runtime, storage)


def _handoff_reasons(
    topology: Topology, members: Mapping[str, Stage]
) -> dict[str, dict[str, str | None]]:
    """For each agent, the agents that it may hand off to, and what the model is told of each."""
    reasons: dict[str, dict[str, str | None]] = {}
    match topology.kind:
        case Kind.HANDOFF:
            for source, target, reason in topology.edges:
                if isinstance(cls := members[target], type):
                    reasons.setdefault(source, {})[target] = reason or description_of(cls)
        case Kind.GROUP_CHAT | Kind.SEQUENTIAL:
            pass  # The model does not choose who speaks next.
        case _:
            assert_never(topology.kind)
    return reasons


def _participant(agent: Agent[Any], reasons: Mapping[str, str | None]) -> Participant:
    taken = [each.name for each in agent.default_options["tools"] if isinstance(each, FunctionTool)]
    return Participant(agent, Handoffs(reasons, taken))


def _id_of(stage: Stage) -> str:
    return agent_id_of(stage) if isinstance(stage, type) else stage.name or stage.id


def _plain(name: str) -> str:
    """The text of a `str` subclass, such as an enum member, as a plain `str`."""
    return str.__str__(name)


def _names(value: str | Iterable[str], parameter: str) -> list[str]:
    names = list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]
    for name in names:
        _require(name, str, f"{parameter} must hold dotted names")
    return list(dict.fromkeys(names))


def _check_limit(max_iterations: int) -> None:
    _require(max_iterations, int, "max_iterations must be an integer")
    if max_iterations < 1:
        raise ValueError(f"max_iterations must be at least 1, not {max_iterations}")


def _require(value: object, types: type | tuple[type, ...], message: str) -> None:
    if not isinstance(value, types):
        raise TypeError(f"{message}, not {value!r}")
