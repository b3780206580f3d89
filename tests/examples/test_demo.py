"""The examples that `make demo` runs."""

import pytest

from tests.support.openai_server import API_KEY, OpenAIServer
from tests.support.projects import REPOSITORY

EXAMPLES = REPOSITORY / "generated_examples"
ENDINGS = {
    "support_desk": "TechAgent: Use the reset link on the login page.\nStopped: completed",
    "code_review": "**APPROVED**\nStopped: condition",
    "content_pipeline": "REJECTED\nStopped: condition",
}


@pytest.mark.parametrize("name", ENDINGS)
def test_on_the_scripted_client(project, name):
    output = project.python("-m", name, cwd=EXAMPLES / name).stdout
    assert "on the scripted client" in output
    assert ENDINGS[name] in output


@pytest.mark.parametrize("name", ENDINGS)
def test_on_the_model_that_the_environment_names(project, name):
    with OpenAIServer(lambda body: f"I am {body['model']}.") as server:
        env = {"OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": API_KEY, "OPENAI_MODEL": "tiny"}
        done = project.python("-m", name, cwd=EXAMPLES / name, env=env)
    assert "Agent: I am tiny." in done.stdout, done.stderr
