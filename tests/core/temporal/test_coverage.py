"""Coverage of the runs that a worker in the test's process takes."""

import pytest

from needlr_codegen.coverage.report import report_on
from needlr_core.testing import ScriptedChatClient, handoff
from needlr_core.topology import links

pytestmark = pytest.mark.temporal


async def test_a_worker_in_this_process_counts(cluster, project, monkeypatch):
    monkeypatch.setattr(links, "taken", set())
    await cluster.serve(ScriptedChatClient({"Triage": [handoff("Billing")], "Billing": ["Paid."]}))
    await cluster.run("handoff", "Did I pay?")
    report = "\n".join(report_on([project.root], links.taken, None).lines)
    assert "handoff Triage -> Tech" in report
    assert "handoff Triage -> Billing" not in report
