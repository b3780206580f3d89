"""A served desk, for the tests of AG-UI and MCP. The header `X-User` names the caller."""

from contextlib import asynccontextmanager

from fastapi import FastAPI

from needlr_core import RefusedError, WorkflowFactory, by_line
from needlr_core.store import Store
from needlr_core.web import Caller, create_app
from tests.support.serving import served


async def identify(request):
    user = request.headers.get("x-user")
    return Caller(user, is_reviewer=user == "reviewer") if user else None


def no_secrets(text):
    if "secret" in text:
        raise RefusedError("a secret")
    return text


def no_oaths(text):
    if "darn" in text:
        raise RefusedError("an oath")
    return text


@asynccontextmanager
async def served_desk(desk, user_approves=("pay",), **workflows):
    """An HTTP client of Ann's. The app is mounted, so it gets no lifespan event."""

    def create_desk(factory, **options):
        return desk.workflow(
            input_guards=[no_secrets], output_guards=[by_line(no_oaths)], **options
        )

    async with Store(desk.folder / "desk.db") as store:
        app = create_app(
            WorkflowFactory(desk.client, agents=[]),
            store,
            workflows={"desk": create_desk, **workflows},
            authenticate=identify,
            user_approves=user_approves,
        )
        site = FastAPI()
        site.mount("/agents", app)
        async with served(site, headers={"X-User": "ann"}, timeout=30) as http:
            http.base_url = http.base_url.join("/agents/")
            try:
                yield http
            finally:
                desk.let_go()
