"""The plugin in a pytest of its own."""

import re

import pytest

from tests.support.projects import REPOSITORY

EXAMPLE = REPOSITORY / "generated_examples/support_desk"


def test_without_one_test_the_report_names_the_link_that_it_took_also_under_xdist(project):
    options = ["-n2", "-pno:cacheprovider", "--needlr-cov-fail-under=100", "-k", "not hands_back"]
    done = project.python("-m", "pytest", *options, cwd=EXAMPLE)
    source = (EXAMPLE / "support_desk/agents.py").read_text()
    line = source[: source.index("@handoffs_to(TriageAgent")].count("\n") + 1
    assert re.findall(r"^\S+:\d+: .*", done.stdout, re.MULTILINE) == [
        f"support_desk/agents.py:{line}: handoff BillingAgent -> TriageAgent"
    ], done.stdout
    assert "FAIL Required coverage of 100% not reached. Total: 66.66%" in done.stdout
    assert "2 passed" in done.stdout
    assert done.returncode == pytest.ExitCode.TESTS_FAILED


def test_when_it_is_off_only_the_options_are_imported(project):
    test = """
        import sys

        def test_modules():
            heavy = ("needlr", "libcst", "agent_framework")
            assert {name for name in sys.modules if name.startswith(heavy)} == {
                "needlr_codegen", "needlr_codegen.coverage", "needlr_codegen.coverage.plugin"
            }
    """
    done = project.write({"test_off.py": test}).python("-m", "pytest")
    assert "1 passed" in done.stdout, done.stdout
    assert "needlr coverage" not in done.stdout


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ("--needlr-cov-fail-under=nan", "'nan' is not a number from 0 to 100"),
        ("--needlr-cov-path=nowhere", "nowhere does not exist"),
    ],
)
def test_a_wrong_option_is_refused(project, option, message):
    done = project.python("-m", "pytest", option)
    assert done.returncode == pytest.ExitCode.USAGE_ERROR
    assert message in done.stderr
