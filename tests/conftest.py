import gc
import os
import signal

import pytest
from hypothesis import HealthCheck, settings

from needlr_core import run_workflow
from tests.support.projects import App, Project
from tests.support.runs import DESK, TOPOLOGIES, run_streamed

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile(
    "thorough", settings.get_profile("seeded"), max_examples=3000, derandomize=False
)
settings.load_profile(os.environ.get("HYPOTHESIS_PROFILE", "seeded"))

# A shell's background job ignores Ctrl+C, and so would the commands that tests interrupt.
if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """The providers' SDKs are millions of objects, which each garbage collection would visit."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(autouse=True)
def _plain_environment(monkeypatch):
    """No test may reach a developer's real model, or depend on where it runs."""
    for name in list(os.environ):
        if name.startswith(
            ("OPENAI_", "AZURE_OPENAI_", "TEMPORAL_", "GITHUB_", "GIT_", "NO_COLOR")
        ):
            monkeypatch.delenv(name)


def pytest_collection_modifyitems(items):
    """Drop the generated twin of a test that is about the runtime alone."""
    items[:] = [
        item
        for item in items
        if not item.get_closest_marker("reflected_only")
        or getattr(item, "callspec", None) is None
        or item.callspec.params.get("declare") != "generated"
    ]


@pytest.fixture
def project(tmp_path):
    with Project(tmp_path / "project").importable() as project:
        yield project


@pytest.fixture(params=["generated", "reflected"])
def declare(request, project):
    return lambda source: App.declare(project, source, generated=request.param == "generated")


@pytest.fixture
def desk(declare):
    return declare(DESK)


@pytest.fixture(params=TOPOLOGIES)
def topology(request):
    return request.param


@pytest.fixture(params=[run_workflow, run_streamed], ids=["whole", "streamed"])
def run(request):
    return request.param


@pytest.fixture(scope="session")
def postgres():
    from tests.support.postgres import PostgresServer  # Only these tests need psycopg.

    with PostgresServer().running() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.postgres)])
def store_url(request, tmp_path):
    """Where a `Store` finds a new, empty database."""
    if request.param == "sqlite":
        yield str(tmp_path / "store.db")
    else:
        with request.getfixturevalue("postgres").database() as url:
            yield url
