"""What a class or a function declares, whether the scanner or reflection read it."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol, assert_never

from .graph_terms import EdgeKind, FilledBy, Join, Route
from .kinds import Kind as Kind


class ClassRef(NamedTuple):
    """Names a class, or a function node, without importing it."""

    module: str
    name: str
    # Tells apart live classes that share a module and a name, as in a notebook.
    serial: int = 0

    def __str__(self) -> str:
        return f"{self.module}.{self.name}"


class AgentName(NamedTuple):
    """`@agent`, with its `name` if it has one."""

    name: str | None


class PersonName(NamedTuple):
    """`@human`, with its `name` if it has one."""

    name: str | None
    is_user: bool = False
    # The scanner has the question only if it is a literal.
    asks: str | None = None


class Subworkflow(NamedTuple):
    """`@subworkflow`. Exactly one of the first four should be given."""

    handoff: ClassRef | str | None = None
    group_chat: str | None = None
    pipeline: str | None = None
    graph: str | None = None
    output_from: ClassRef | str | None = None


class Delegation(NamedTuple):
    """`@delegates_to`. A string target has not been looked up yet."""

    target: ClassRef | str
    reason: str | None = None


class Handoff(NamedTuple):
    """`@handoffs_to`. A string target has not been looked up yet."""

    target: ClassRef | str
    reason: str | None = None
    with_note: bool = False


class Membership(NamedTuple):
    """A place in the group chat, pipeline or graph called `name`."""

    kind: Kind
    name: str
    order: int
    is_moderator: bool = False


class StopCondition(NamedTuple):
    """A termination decorator. `label` is its source text, for diagrams."""

    chat_only: bool
    label: str = ""


class Lambda(NamedTuple):
    """What the function of an edge or a loop does. One that is no lambda has the defaults."""

    takes_one_argument: bool = True
    # Those that it reads from the output.
    attributes: tuple[str, ...] = ()


class Output(NamedTuple):
    """The type of a node's output, and all that a lambda can read from it."""

    name: str
    attributes: frozenset[str]
    # Whether it also has the attributes of pydantic's `BaseModel`.
    is_model: bool = False


class AfterEdge(NamedTuple):
    """One entry of `after`. `label` is the source text of its function, for diagrams."""

    source: ClassRef
    kind: EdgeKind = EdgeKind.ALWAYS
    order: int = 0
    label: str = ""
    function: Lambda = Lambda()


class GraphNode(NamedTuple):
    """`@graph_node`."""

    graph_name: str
    after: tuple[AfterEdge, ...] = ()
    join: Join = Join.SETTLED
    route: Route = Route.ALL
    is_optional: bool = False
    sees: tuple[ClassRef, ...] = ()
    is_answer: bool = False
    is_repeatable: bool = False
    previous_only: bool = False


class LoopBack(NamedTuple):
    """`@loops_to`. With no `head`, the node loops to itself. `label` is the text of its test."""

    graph_name: str
    head: ClassRef | None = None
    label: str = ""
    function: Lambda = Lambda()


class Parameter(NamedTuple):
    """A parameter of a function node. `source` is the argument of `output_of` or `outputs_of`."""

    name: str
    filled_by: FilledBy
    source: ClassRef | None = None


class Signature(NamedTuple):
    """The `def` of a function node. It is the last statement, after those of the decorators."""

    has_return_type: bool
    returns_none: bool
    parameters: tuple[Parameter, ...] = ()


# What takes a class's turns: a model, a person or a whole workflow.
Role = AgentName | PersonName | Subworkflow
# What one decorator declares. `decorator_specs` says which decorator gives which statement.
Statement = (
    Role | Handoff | Delegation | Membership | StopCondition | GraphNode | LoopBack | Signature
)


class Site(NamedTuple):
    """Where a statement is: the class, and the position among its needlr decorators (top is 0)."""

    ref: ClassRef
    position: int = 0


class Declaration:
    """A class or a function, and its decorators, top to bottom. A plain class has none."""

    __slots__ = (
        "agent_id",
        "agent_site",
        "conditions",
        "delegations",
        "graph_nodes",
        "handoffs",
        "loops",
        "memberships",
        "ref",
        "roles",
        "signature",
        "statements",
    )

    def __init__(self, ref: ClassRef, statements: Sequence[Statement] = ()) -> None:
        self.ref = ref
        self.statements = statements
        self.agent_id = ref.name
        self.agent_site: Site | None = None
        self.roles: dict[Site, Role] = {}
        self.delegations: dict[Site, Delegation] = {}
        self.handoffs: dict[Site, Handoff] = {}
        self.memberships: dict[Site, Membership] = {}
        self.conditions: dict[Site, StopCondition] = {}
        self.graph_nodes: dict[Site, GraphNode] = {}
        self.loops: dict[Site, LoopBack] = {}
        self.signature: Signature | None = None
        for position, statement in enumerate(statements):
            site = Site(ref, position)
            match statement:
                case AgentName() | PersonName() | Subworkflow():
                    self.roles[site] = statement
                case Delegation():
                    self.delegations[site] = statement
                case Handoff():
                    self.handoffs[site] = statement
                case Membership():
                    self.memberships[site] = statement
                case StopCondition():
                    self.conditions[site] = statement
                case GraphNode():
                    self.graph_nodes[site] = statement
                    self.memberships[site] = Membership(Kind.GRAPH, statement.graph_name, 0)
                case LoopBack():
                    self.loops[site] = statement
                case Signature():
                    self.signature = statement
                case _:
                    assert_never(statement)
        if self.roles:
            self.agent_site, role = next(iter(self.roles.items()))
            if not isinstance(role, Subworkflow) and role.name is not None:
                self.agent_id = role.name
        for site, loop in self.loops.items():
            # Without `@graph_node` this is a mistake, which building that graph must report.
            if (
                membership := Membership(Kind.GRAPH, loop.graph_name, 0)
            ) not in self.memberships.values():
                self.memberships[site] = membership

    @property
    def is_agent(self) -> bool:
        """Whether it takes turns. A person and a subworkflow do, in an agent's place."""
        return self.agent_site is not None

    @property
    def role(self) -> Role | None:
        """What takes its turns. Of two roles, which are a mistake, the top one counts."""
        return self.roles[self.agent_site] if self.agent_site else None

    @property
    def is_person(self) -> bool:
        return isinstance(self.role, PersonName)

    @property
    def is_user(self) -> bool:
        return isinstance(role := self.role, PersonName) and role.is_user

    @property
    def subworkflow(self) -> Subworkflow | None:
        return role if isinstance(role := self.role, Subworkflow) else None

    def moderates(self, group_name: str) -> bool:
        return any(
            membership.is_moderator and membership.name == group_name
            for membership in self.memberships.values()
        )

    @property
    def is_function(self) -> bool:
        return self.signature is not None

    @property
    def signature_site(self) -> Site:
        """Where the `def` of a function node is."""
        return Site(self.ref, len(self.statements) - 1)


class Classes(Protocol):
    """The classes that a reader can see. It may load them only as they are asked for."""

    @property
    def searched(self) -> Sequence[str]:
        """The packages that were searched, for messages."""

    def declaration(self, ref: ClassRef, /) -> Declaration | None:
        """What the class declares, or None if it is outside the scanned code and cannot be read."""

    def defined_in(self, module: str, name: str, /) -> ClassRef | None:
        """The class of that name that the module defines, decorated or not."""

    def named(self, name: str, /) -> Sequence[Declaration]:
        """The discovered decorated classes of that name."""

    def maybe_in(self, kind: Kind, name: str, /) -> Sequence[Declaration]:
        """Declarations that include every member of that named workflow, and maybe others."""

    def everything(self) -> Sequence[Declaration]:
        """All the discovered decorated classes."""

    def output_of(self, ref: ClassRef, /) -> Output | None:
        """What a graph's node gives, or None if that may have any attribute."""

    def package_of(self, ref: ClassRef, /) -> str:
        """The package whose generated module would hold the class's helpers."""
