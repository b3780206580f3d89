"""`make bench`, or `python -m tests.benchmarks [SUITE...]` with some of `SUITES`."""

import os
import platform
import sys
from importlib import import_module
from importlib.metadata import version

SUITES = [
    "generator",
    "server",
    "workflows",
    "graphs",
    "store",
    "web",
    "flows",
    "conditions",
    "recordings",
    "tool_calls",
]
VERSIONS = [
    *("agent-framework-core", "agent-framework-orchestrations", "langgraph", "openai-agents"),
    *("langgraph-checkpoint-sqlite", "pydantic-graph", "burr", "libcst", "ruff"),
]

# Nobody's tracing is measured, and nothing phones home.
os.environ.update(
    ENABLE_INSTRUMENTATION="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    BURR_TELEMETRY_ENABLED="false",
    HAMILTON_TELEMETRY_ENABLED="false",
)
# As after an install, the processes that are timed find their bytecode.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
print(", ".join(f"{name} {version(name)}" for name in VERSIONS))
print("\n| Work | Ours | Against | Theirs | Ratio |\n|---|---|---|---|---|")
for suite in sys.argv[1:] or SUITES:
    import_module(f"tests.benchmarks.{suite}").main()
