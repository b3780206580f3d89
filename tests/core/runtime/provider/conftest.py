"""All tests share one server and one client for each provider, as they are slow to make."""

from contextlib import ExitStack
from functools import cache

import pytest

from tests.core.runtime.provider.support import Service, tools_run
from tests.support.providers import PROVIDERS


@pytest.fixture(scope="session")
def service_of():
    with ExitStack() as servers:
        yield cache(lambda provider: Service(servers.enter_context(provider())))


@pytest.fixture(params=PROVIDERS, ids=lambda provider: provider.__name__)
def provider(request):
    return request.param


@pytest.fixture
def service(service_of, provider):
    """A test fails if any of its requests broke one of the provider's rules."""
    service = service_of(provider)
    service.play()
    tools_run.clear()
    yield service
    assert service.mock.violations == []


@pytest.fixture
def rewrite(service, monkeypatch):
    """A function that replaces a piece of text in all that the provider sends."""

    def replace(old, new):
        answer = service.mock.answer

        def rewritten(*arguments):
            kind, data = answer(*arguments)
            return kind, data.replace(old.encode(), new.encode())

        monkeypatch.setattr(service.mock, "answer", rewritten)

    return replace
