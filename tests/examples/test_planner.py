"""The planner's server, on loopback."""

import asyncio
from importlib import import_module

import pytest

from needlr_core import WorkflowFactory
from tests.support.projects import REPOSITORY
from tests.support.serving import served


@pytest.fixture
async def planner(monkeypatch):
    monkeypatch.syspath_prepend(REPOSITORY / "generated_examples/planner")
    main = import_module("planner.__main__")
    robot = main.Robot()
    graph = main.create_flow(WorkflowFactory(main.choose_client(), packages="planner"), robot)
    async with served(main.create_app(graph, main.Mission("Deliver."))) as http:
        yield http, robot


async def test_the_tool_fails_once_and_the_flow_recovers(planner):
    http, _ = planner
    assert "<button" in (await http.get("/")).text
    state = (await http.get("/state")).json()
    while not state["status"]:
        path = "/approve" if state["pending"] else "/step"
        state = (await http.post(path, json={"step": len(state["events"])})).json()
    assert [f"{event['node_id']} {event['outcome']}" for event in state["events"]] == [
        *("plan success", "execute retry", "recover success"),
        *("plan success", "execute success", "observe halt", "done success"),
    ]


async def test_the_tool_runs_only_when_approved_and_once_for_each_approval(planner):
    http, robot = planner
    assert (await http.post("/approve", json={"step": 0})).status_code == 409
    pending = (await http.post("/step", json={"step": 0})).json()["pending"]
    assert pending["tool_name"] == "deliver"
    assert (await http.post("/step", json={"step": 1})).status_code == 409
    assert robot.commands == 0
    twice = await asyncio.gather(*(http.post("/approve", json={"step": 1}) for _ in range(2)))
    assert (sorted(each.status_code for each in twice), robot.commands) == ([200, 409], 1)
