"""Messages, the items of a map and answers reach a worker equal, or are refused."""

import math

import pytest

from needlr_core.testing import ScriptedChatClient
from tests.core.temporal.support import add_graphs, failure_of

pytestmark = pytest.mark.temporal

SOURCE = """
from pydantic import BaseModel, SecretStr
from needlr_core import *

class Scan(BaseModel):
    picture: bytes
    best: float | None

class Login(BaseModel):
    password: SecretStr

@graph_node("scans")
def receive(scan: Scan) -> list[Scan]:
    return [scan]

@graph_node("scans", after=edge_from(receive).each(list))
def copy(scan: Scan) -> Scan:
    return scan

@human
@graph_node("scans", after=copy)
class Expert(Returns[Scan]): ...

@agent(instructions="Scan.")
@graph_node("scans", after=Expert)
class Clerk(Returns[Scan]): ...

@graph_node("logins")
def name() -> str:
    return "me"

@graph_node("logins", after=edge_from(name).each(lambda _: [Login(password="hunter2")]))
def log_in(login: Login) -> str:
    return "in"

def scans(factory):
    return factory.create_graph_workflow("scans")

def logins(factory):
    return factory.create_graph_workflow("logins")
"""


async def test_bytes_infinite_floats_and_fenced_json(cluster, shop, project):
    app = add_graphs(project, SOURCE)
    scan = app.Scan(picture=b"\x89PNG\xff", best=math.inf)
    reply = '{"picture": "none", "best": 1}'
    model = ScriptedChatClient({"Clerk": [f"```json\n{reply}\n```"]})
    await cluster.serve(model, workflows=[app.scans])
    run = await cluster.start(app.scans, scan)
    (question,) = await run.questions()
    with pytest.raises(ValueError, match="'password' is a secret"):
        await run.decide(answers={question.id: app.Login(password="hunter2")})
    await run.decide(answers={question.id: scan})
    result = await run.result()
    assert result.outputs_of(app.copy) == result.outputs_of(app.Expert) == [scan]
    assert result.text == reply


async def test_an_item_with_a_secret_names_its_field(cluster, shop, project):
    app = add_graphs(project, SOURCE)
    await cluster.serve(ScriptedChatClient({}), workflows=[app.logins])
    run = await cluster.start(app.logins, "Go")
    result = await failure_of(run.result(), "'login' of log_in .*'password' is a secret")
    assert "hunter2" not in result.to_json()
