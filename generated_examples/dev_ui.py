"""Opens the four kinds of workflow in Agent Framework's DevUI. Run with `make devui`."""

import secrets
import sys
from importlib import import_module
from pathlib import Path

from agent_framework.devui import serve

from needlr_core import WorkflowFactory

HELPERS = {
    "support_desk": "create_triage_handoff_workflow",
    "code_review": "create_code_review_group_chat_workflow",
    "content_pipeline": "create_content_pipeline_sequential_workflow",
    "research": "create_research_graph_workflow",
}

workflows = []
for package, helper in HELPERS.items():
    sys.path.append(str(Path(__file__).with_name(package)))
    client = import_module(f"{package}.__main__").choose_client()
    create = getattr(import_module(f"{package}.needlr_generated"), helper)
    workflows.append(create(WorkflowFactory(client, packages=[package])))

token = secrets.token_urlsafe()
print(f"The page asks for this token: {token}", flush=True)
serve(
    workflows, host="127.0.0.1", port=int(sys.argv[1]) if sys.argv[1:] else 8080, auth_token=token
)
