"""Builds Agent Framework agents from declared classes."""

import inspect
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from typing import Any, NamedTuple, TypedDict
from weakref import WeakKeyDictionary

from agent_framework import (
    Agent,
    CompactionStrategy,
    ContextProvider,
    FunctionInvocationContext,
    FunctionTool,
    MiddlewareTypes,
    SupportsChatGetResponse,
    TokenizerProtocol,
    tool,
)

from ...decorators.injection import injection_of
from ...decorators.marks import agent_id_of, agent_settings_of, description_of
from ...errors import TopologyError
from ...topology.declarations import ClassRef, Site
from ...type_hints import annotation_of, signature_of
from .. import maf_internals
from ..agent.injected_tools import injected_tools
from ..agent.instructions import INSTRUCTIONS, InstructionsFunction
from ..agent.tool_names import listed, named_tools, repeated_names, tool_methods, tools_of
from ..agent.wired_agent import STREAMS_LIVE
from ..provider.clients import AGENT_OPTION, AgentAwareClient
from ..values.value_type import output_type_of


class AgentOverrides(TypedDict, total=False):
    """What a `configure` function may return. Each key replaces the value that `@agent` declared.

    The `extra_` keys add to it instead: first the factory's extras, and then the workflow's.

    Example:
        ```python
        def configure(agent_class: type) -> AgentOverrides | None:
            return {"client": cheap_client} if agent_class is TriageAgent else None
        ```
    """

    client: SupportsChatGetResponse[Any]
    """The chat client, in place of the factory's."""
    instructions: str | Callable[..., str] | None
    """The system prompt, or a function that makes it for each turn."""
    tools: Any
    """The tools, in any form that `@agent` takes."""
    default_options: Mapping[str, Any] | None
    """Agent Framework's chat options, such as `temperature`."""
    middleware: Sequence[MiddlewareTypes]
    """Agent, chat and function middleware."""
    context_providers: Sequence[ContextProvider]
    """Agent Framework's context providers."""
    compaction_strategy: CompactionStrategy | None
    """Shortens what the model is sent."""
    tokenizer: TokenizerProtocol | None
    """Counts tokens for `compaction_strategy`."""
    additional_properties: Mapping[str, Any] | None
    """Your own data, which middleware can read from the agent."""
    require_per_service_call_history_persistence: bool
    """Whether history providers load and save around each model call."""
    streams_live: bool
    """Whether a stream shows the agent's text before its middleware has passed it."""
    extra_instructions: str | None
    """Text that follows the system prompt, as a new paragraph."""
    extra_tools: Any
    """More tools, in any form that `@agent` takes."""
    extra_middleware: Sequence[MiddlewareTypes]
    """More middleware. It comes after the agent's own."""


Configure = Callable[[type], AgentOverrides | None]
Resolve = Callable[[type[Any]], object]


class AgentBuilder(NamedTuple):
    """Builds an `Agent` from a class, with the overrides of a factory and a workflow."""

    client: SupportsChatGetResponse[Any]
    configures: tuple[Configure, ...]
    resolve: Resolve
    # Working out a function's schema costs more than the rest of a workflow, so it is done once.
    tool_templates: MutableMapping[object, FunctionTool]

    @classmethod
    def for_client(cls, client: SupportsChatGetResponse[Any]) -> "AgentBuilder":
        return cls(client, (), lambda tool_class: tool_class(), WeakKeyDictionary())

    def adjusted(self, configure: Configure | None, resolve: Resolve | None) -> "AgentBuilder":
        for name, given in (("configure", configure), ("resolve", resolve)):
            if given is not None and not callable(given):
                raise TypeError(f"{name} must be a function of a class, not {given!r}")
        return self._replace(
            configures=self.configures if configure is None else (*self.configures, configure),
            resolve=self.resolve if resolve is None else resolve,
        )

    def settings(self, cls: type) -> dict[str, Any]:
        """The declared settings, with the overrides applied."""
        settings: dict[str, Any] = {"client": self.client, **agent_settings_of(cls)}
        overrides = [_checked(configure(cls), cls) for configure in self.configures]
        for override in overrides:
            settings.update(
                {key: override[key] for key in override if not key.startswith("extra_")}
            )
        for override in overrides:  # Last, so that a later replacement does not remove them.
            _add_extras(settings, override)
        return settings

    def build(self, cls: type) -> Agent[Any]:
        settings = self.settings(cls)
        agent_id = agent_id_of(cls)
        if not hasattr(settings["client"], "get_response"):
            given = type(settings["client"]).__name__
            raise TypeError(f"{agent_id} needs an Agent Framework chat client, not a {given}.")
        _check_context_settings(settings, agent_id)
        options = dict(settings["default_options"] or {})
        if output_type := output_type_of(cls):
            options["response_format"] = output_type.response_format
        if isinstance(settings["client"], AgentAwareClient):
            options[AGENT_OPTION] = agent_id
        properties = dict(settings["additional_properties"] or {})
        if settings["streams_live"]:
            properties[STREAMS_LIVE] = True
        if callable(instructions := settings["instructions"]):
            extra = settings.get("extra_instructions")
            properties[INSTRUCTIONS], instructions = InstructionsFunction(instructions, extra), None
            options.pop("instructions", None)
        agent = maf_internals.new_agent(
            settings["client"],
            instructions,
            id=agent_id,
            name=agent_id,
            description=description_of(cls),
            tools=list(self._expand(settings["tools"], cls)) or None,
            default_options=options,
            # Copies, because an agent adds to these lists.
            middleware=listed(settings["middleware"]) or None,
            context_providers=listed(settings["context_providers"]),
            additional_properties=properties,
            compaction_strategy=settings["compaction_strategy"],
            tokenizer=settings["tokenizer"],
            require_per_service_call_history_persistence=settings[
                "require_per_service_call_history_persistence"
            ],
        )
        site = Site(ClassRef(cls.__module__, cls.__name__))
        if errors := repeated_names(agent_id, tools_of(agent), site):
            # The declared list gives a better message: it still knows each tool's class.
            declared = list(named_tools(settings["tools"]))
            raise TopologyError(repeated_names(agent_id, declared, site) or errors)
        for marked, _ in injected_tools(agent):
            _drop_unknown_types(marked)
        return agent

    def _expand(self, tools: object, owner: type) -> Iterator[object]:
        for item in listed(tools):
            if inspect.isfunction(item) or inspect.ismethod(item):
                yield self._function_tool(item)
            elif isinstance(item, type):
                yield from self._resolve_tools(item, owner)
            elif names := tool_methods(type(item)):
                yield from (getattr(item, name) for name in names)
            elif isinstance(item, str):
                raise TypeError(f"{owner.__name__} lists the string {item!r} where a tool belongs.")
            else:
                yield item

    def _function_tool(self, function: Callable[..., Any]) -> FunctionTool:
        key = getattr(function, "__func__", function)
        if (template := self.tool_templates.get(key)) is None:
            # With no function, so that it keeps no object of one request alive.
            template = maf_internals.tool_with_function(tool(_stand_in_for(function)), None)
            self.tool_templates[key] = template
        return maf_internals.tool_with_function(template, function)

    def _resolve_tools(self, tool_class: type, owner: type) -> list[object]:
        where = f"the tool class {tool_class.__name__} of {owner.__name__}"
        if not (names := tool_methods(tool_class)):
            raise TypeError(f"No method of {where} has Agent Framework's @tool.")
        try:
            instance = self.resolve(tool_class)
        except Exception as error:
            error.add_note(f"Raised while building {where}; `resolve=` decides how it is built.")
            raise
        if inspect.iscoroutine(instance):
            instance.close()
            raise TypeError(f"`resolve` must not be async; it was asked for {where}.")
        if not all(hasattr(instance, name) for name in names):
            raise TypeError(f"`resolve` returned {instance!r} for {where}.")
        return [getattr(instance, name) for name in names]


def _add_extras(settings: dict[str, Any], overrides: Mapping[str, Any]) -> None:
    # Agent Framework also takes instructions and tools from the options, if they are not given.
    options = dict(settings.get("default_options") or {})
    if (extra := overrides.get("extra_instructions")) and callable(settings.get("instructions")):
        earlier = settings.get("extra_instructions")
        settings["extra_instructions"] = f"{earlier}\n\n{extra}" if earlier else extra
    elif extra:
        in_options = options.pop("instructions", None)
        declared = in_options if settings.get("instructions") is None else settings["instructions"]
        settings["instructions"] = f"{declared}\n\n{extra}" if declared else extra
    if extra := listed(overrides.get("extra_tools")):
        in_options = options.pop("tools", None)
        settings["tools"] = (listed(settings.get("tools")) or listed(in_options)) + extra
    if extra := listed(overrides.get("extra_middleware")):
        settings["middleware"] = listed(settings.get("middleware")) + extra
    settings["default_options"] = options


def _check_context_settings(settings: Mapping[str, Any], agent_id: str) -> None:
    """Refuse a setting of the wrong type, which would otherwise fail only in a model call."""
    for key, kind, what in (
        (
            "compaction_strategy",
            CompactionStrategy,
            "a strategy, such as SlidingWindowStrategy(...)",
        ),
        ("tokenizer", TokenizerProtocol, "an object with a count_tokens method"),
        ("additional_properties", Mapping, "a dict"),
        ("streams_live", bool, "True or False"),
    ):
        value = settings[key]
        if value is not None and (isinstance(value, type) or not isinstance(value, kind)):
            raise TypeError(f"The {key} of {agent_id} must be {what}, not {value!r}")


def _checked(overrides: object, cls: type) -> Mapping[str, Any]:
    if overrides is None:
        return {}
    if not isinstance(overrides, Mapping):
        raise TypeError(f"configure({cls.__name__}) must return a dict or None, not {overrides!r}")
    if unknown := overrides.keys() - AgentOverrides.__optional_keys__:
        raise TypeError(
            f"configure({cls.__name__}) returned the unknown keys {sorted(unknown)}; "
            f"the known ones are {sorted(AgentOverrides.__optional_keys__)}"
        )
    if not isinstance(extra := overrides.get("extra_instructions"), str | None):
        raise TypeError(
            f"configure({cls.__name__}) must give a string as extra_instructions, not {extra!r}"
        )
    return overrides


def _drop_unknown_types(marked: FunctionTool) -> None:
    """Mend the model of a `@tool` whose request data has a type that only type checkers import."""
    if marked.func and marked.input_model and not marked.input_model.__pydantic_complete__:
        marked.input_model = tool(_stand_in_for(marked.func)).input_model


def _stand_in_for(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function with the same name, docstring and parameters, from which to make the schema.

    Agent Framework reads all annotations at once, so one that is unknown would spoil the others.
    """

    def stand_in() -> None: ...

    parameters = [
        parameter.replace(annotation=_known_type(function, parameter))
        for parameter in signature_of(function).parameters.values()
        if not injection_of(parameter)
    ]
    stand_in.__name__, stand_in.__doc__ = function.__name__, function.__doc__
    stand_in.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return stand_in


def _known_type(function: Callable[..., Any], parameter: inspect.Parameter) -> object:
    is_variadic = parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    if is_variadic or parameter.name in ("self", "cls") or parameter.annotation is parameter.empty:
        return parameter.empty
    try:
        return annotation_of(function, parameter.name)
    except NameError as error:
        if FunctionInvocationContext.__name__ in str(parameter.annotation):
            return FunctionInvocationContext
        raise TypeError(
            f"The tool {function.__name__} needs the type of {parameter.name!r} at run time, to "
            f"tell the model about it, but {error}."
        ) from error
