"""The examples that `make demo` runs."""

import json

import pytest

from tests.support.openai_server import API_KEY, OpenAIServer
from tests.support.projects import REPOSITORY

EXAMPLES = REPOSITORY / "generated_examples"
ENDINGS = {
    "support_desk": "TechAgent: Use the reset link on the login page.\nStopped: completed",
    "code_review": "**APPROVED**\nStopped: condition",
    "content_pipeline": "REJECTED\nStopped: condition",
    "research": (
        "Answer: Published: Bees shiver in a cluster, and live on their honey.\nStopped: completed"
    ),
}


@pytest.mark.parametrize("name", ENDINGS)
def test_on_the_scripted_client(project, name):
    output = project.python("-m", name, cwd=EXAMPLES / name).stdout
    assert "on the scripted client" in output
    assert ENDINGS[name] in output


@pytest.mark.parametrize("name", [name for name in ENDINGS if name != "research"])
def test_on_the_model_that_the_environment_names(project, name):
    with OpenAIServer(lambda body: f"I am {body['model']}.") as server:
        env = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": API_KEY, "OPENAI_MODEL": "tiny"}
        done = project.python("-m", name, cwd=EXAMPLES / name, env=env)
    assert "Agent: I am tiny." in done.stdout, done.stderr


def test_research_on_the_model_that_the_environment_names(project):
    typed = json.dumps({"questions": ["Why?", "How?"], "approved": True, "advice": "None."})
    with OpenAIServer(lambda body: typed if "response_format" in body else "Text.") as server:
        env = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": API_KEY, "OPENAI_MODEL": "tiny"}
        done = project.python("-m", "research", cwd=EXAMPLES / "research", env=env)
    assert "ResearcherAgent (item 1): Text." in done.stdout, done.stderr
    assert "Answer: Published: Text." in done.stdout


def test_each_node_that_devui_shows_as_running_ends_before_it_starts_again(project):
    program = """
import asyncio
from needlr_core import WorkflowFactory
from research.__main__ import choose_client

async def main():
    factory = WorkflowFactory(choose_client(), packages=["research"])
    async for event in factory.create_graph_workflow("research").run("Bees?", stream=True):
        if event.type.startswith("executor_") and event.executor_id == "ResearcherAgent":
            print(event.type, event.data)

asyncio.run(main())
"""
    done = project.python("-c", program, cwd=EXAMPLES / "research")
    assert done.stdout.splitlines()[1:] == [
        "executor_invoked None",
        "executor_completed They form a cluster and shiver.",
        "They eat stored honey.",
    ], done.stderr
