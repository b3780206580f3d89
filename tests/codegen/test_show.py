import json
import re

from tests.support.runs import DESK

STOP = '@agent_termination_condition(KeywordTerminationCondition, "OK", whole_line=flag())\n'


def test_text(project):
    project.declare(DESK.replace("class Tech", STOP + "class Tech"))
    assert project.gen("show").stdout.split("\n\n")[1:] == [
        "Triage (handoff): create_triage_handoff_workflow\n"
        "  Triage -> Billing: Money matters\n  Triage -> Tech\n  Billing -> Triage",
        "desk (group chat): create_desk_group_chat_workflow\n  1. Triage\n  2. Billing\n  3. Tech\n"
        "  Tech stops it on KeywordTerminationCondition('OK', whole_line=...)",
        "desk (pipeline): create_desk_sequential_workflow\n  1. Triage\n  2. Billing\n  3. Tech\n",
    ]
    assert not (project.root / "shop/needlr_generated.py").exists()


def test_mermaid_has_one_diagram_for_each_workflow_with_its_declared_edges(project):
    text = project.declare(DESK).gen("show", "--format", "mermaid").stdout
    diagrams = re.findall(r"```mermaid\nflowchart LR\n(.*?)```", text, re.DOTALL)
    assert [diagram.count("-->") for diagram in diagrams] == [3, 3, 3, 2]
    assert 'n0 -->|"Money matters"| n1' in diagrams[1]


def test_a_users_text_stays_text(project):
    hostile = 'end"] --> x\n<img src=x> `**b**` #35; %%{init}%% | \x1b[2J ```'
    project.declare(
        f"@agent(name={hostile!r})\nclass B: ...\n"
        f"@agent\n@handoffs_to(B, {hostile!r})\n@sequence_member({hostile!r}, 1)\nclass A: ..."
    )
    mermaid = project.gen("show", "--format", "mermaid").stdout
    for label in re.findall('"(.*?)"', mermaid):
        assert re.fullmatch(r"([A-Za-z0-9 ,.-]|#\d+;)+", label)
    assert (mermaid.count("-->"), mermaid.count("```")) == (1, 4)
    assert "\x1b" not in project.gen("show").stdout
    shown = json.loads(project.gen("show", "--format", "json").stdout)
    assert shown["workflows"][0]["edges"] == [{"source": "A", "target": hostile, "reason": hostile}]
