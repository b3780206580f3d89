"""Imports the user's code, and builds the workflow."""

import inspect
import os
import pkgutil
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import fields
from decimal import Decimal, InvalidOperation
from importlib.util import find_spec
from pathlib import Path
from typing import Any, assert_never

from agent_framework import SupportsChatGetResponse

from needlr_core import AgentOverrides, Limits, WorkflowFactory
from needlr_core.runtime.build.agents import Configure
from needlr_core.runtime.provider.meter import Prices
from needlr_core.runtime.run.declared_workflow import DeclaredWorkflow
from needlr_core.testing import RecordedChatClient
from needlr_core.testing.recording import Recording
from needlr_core.topology.kinds import Kind
from needlr_core.topology.topology import Topology

from .failures import CannotStartError, starting
from .options import Code, Options

# A client refuses to be made without these.
_PLACEHOLDERS = {
    "OPENAI_BASE_URL": "http://127.0.0.1:0/v1",
    "OPENAI_API_KEY": "replay",
    "OPENAI_MODEL": "replay",
    "ANTHROPIC_API_KEY": "replay",
    "GEMINI_API_KEY": "replay",
    "GOOGLE_API_KEY": "replay",
    "MISTRAL_API_KEY": "replay",
}


async def load_workflow(
    code: Code, topology: Topology, options: Options, *, resumes: bool
) -> DeclaredWorkflow:
    limits = parse_limits(options.limits)
    try:
        replay = RecordedChatClient(options.replay) if options.replay else None
        # A resumed run adds to its recording. A new one would lose the replies before the pause.
        path = options.record
        recording = Recording.resumable(path, resumes=resumes) if path else None
    except (OSError, ValueError) as error:
        raise CannotStartError(str(error)) from None
    with placeholder_keys() if replay else nullcontext():
        factory = await load_factory(code, replay)
        configure: Configure | None = None
        if replay:
            configure = lambda _: {"client": replay}  # noqa: E731
        elif path and recording:
            configure = _recording(factory, path, recording)
        return build_workflow(factory, topology, configure=configure, limits=limits)


async def load_factory(code: Code, client: SupportsChatGetResponse[Any] | None) -> WorkflowFactory:
    """The factory that the user names, or else a new one on this client or the environment's."""
    sys.path[:0] = [root for root in map(str, code.roots) if root not in sys.path]
    if code.factory:
        return await _named_factory(code.factory)
    client = client or _client_from_environment()
    return WorkflowFactory(
        client, packages=code.packages, exclude=code.exclude, prices=_public_prices()
    )


def _public_prices() -> Prices | None:
    """None unless the `prices` extra is installed."""
    if find_spec("genai_prices") is None:
        return None
    from needlr_core.prices import public_prices

    return public_prices


def build_workflow(
    factory: WorkflowFactory, topology: Topology, **options: Any
) -> DeclaredWorkflow:
    with starting(f"Cannot build the {topology.kind.noun} {topology.name!r}"):
        return _build(factory, topology, **options)


def parse_limits(typed: Mapping[str, str]) -> Limits:
    names = [field.name for field in fields(Limits)]
    numbers: dict[str, Any] = dict(typed)
    for name, text in typed.items():
        if name not in names:
            raise CannotStartError(f"--limit takes one of {', '.join(names)}, not {name!r}.")
        with suppress(ValueError, InvalidOperation):  # `Limits` says what is wrong with it.
            kind = Decimal if name == "cost" else float if "." in text else int
            numbers[name] = kind(text)
    try:
        return Limits(**numbers)
    except (TypeError, ValueError) as error:
        raise CannotStartError(str(error)) from None


async def _named_factory(name: str) -> WorkflowFactory:
    with starting(f"Cannot load the factory {name!r}"):
        found = pkgutil.resolve_name(name)
        if callable(found):
            found = found()
        if inspect.isawaitable(found):
            found = await found
    if not isinstance(found, WorkflowFactory):
        raise CannotStartError(
            f"The factory {name!r} must be a WorkflowFactory, or a function that returns one. "
            f"It gave a {type(found).__name__}."
        )
    return found


def _client_from_environment() -> SupportsChatGetResponse[Any]:
    base_url, key, model = (
        os.environ.get(f"OPENAI_{name}") or None for name in ("BASE_URL", "API_KEY", "MODEL")
    )
    missing = ["OPENAI_API_KEY"] * (not key and not base_url) + ["OPENAI_MODEL"] * (not model)
    if missing:
        raise CannotStartError(
            f"There is no factory and no model. Set {' and '.join(missing)}"
            f"{'' if base_url else ' (and OPENAI_BASE_URL, for a server other than OpenAI)'}. "
            "Or name a factory with --factory module:name, or with `factory` in [tool.needlr]."
        )
    try:
        from agent_framework.openai import OpenAIChatCompletionClient
    except ImportError:
        raise CannotStartError(
            "The OPENAI_ variables need agent-framework-openai: install the `openai` extra."
        ) from None
    with starting("Cannot make a client from the OPENAI_ variables"):
        # A local server often needs no key, but the client always does.
        return OpenAIChatCompletionClient(model=model, api_key=key or "none", base_url=base_url)


@contextmanager
def placeholder_keys() -> Iterator[None]:
    """Let the user's code make clients with no key, when no model will be called."""
    missing = {name: value for name, value in _PLACEHOLDERS.items() if name not in os.environ}
    os.environ.update(missing)
    try:
        yield
    finally:
        for name, value in missing.items():
            if os.environ.get(name) == value:
                del os.environ[name]


def _recording(factory: WorkflowFactory, path: Path, recording: Recording) -> Configure:
    """Put every agent's replies in one file, whichever client the factory gives that agent."""
    first: RecordedChatClient | None = None

    def configure(agent_class: type) -> AgentOverrides:
        nonlocal first
        real = factory._builder.settings(agent_class)["client"]
        if first is None:
            first = RecordedChatClient(path, record=real)
            first._recording = recording
        return {"client": first._also_recording(real)}

    return configure


def _build(factory: WorkflowFactory, topology: Topology, **options: Any) -> DeclaredWorkflow:
    match topology.kind:
        case Kind.HANDOFF:
            return factory.create_handoff_workflow(_first_agent(topology), **options)
        case Kind.DELEGATION:
            return factory.create_delegation_workflow(_first_agent(topology), **options)
        case Kind.GROUP_CHAT:
            return factory.create_group_chat_workflow(topology.name, **options)
        case Kind.SEQUENTIAL:
            return factory.create_sequential_workflow(topology.name, **options)
        case Kind.GRAPH:
            return factory.create_graph_workflow(topology.name, **options)
        case _:
            assert_never(topology.kind)


def _first_agent(topology: Topology) -> type:
    ref = topology.nodes[0].ref
    assert ref is not None, "the scanner found the workflow on this class"
    agent_class: type = pkgutil.resolve_name(f"{ref.module}:{ref.name}")
    return agent_class
