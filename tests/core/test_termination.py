import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from needlr_core import (
    KeywordTerminationCondition,
    RegexTerminationCondition,
    TerminationContext,
    TokenBudgetTerminationCondition,
    ToolCall,
    ToolCallTerminationCondition,
    Usage,
)


def fires(condition, text="", **fields):
    return condition.should_terminate(TerminationContext(agent_id="Reviewer", text=text, **fields))


@pytest.mark.parametrize(
    ("text", "anywhere", "whole_line"),
    [
        ("approved", True, True),
        ("Fine.\r\n  **Approved!** \nThanks", True, True),
        ("_APPROVED_。", True, True),
        ("`APPROVED`", True, True),
        ("Approved?", True, False),
        ("**Approved**\uff1f", True, False),
        ("~~APPROVED~~", True, False),
        ("NOT APPROVED", True, False),
        ("APPROVED, but", True, False),
        ("UNAPPROVED", True, False),
        ("APPROVE", False, False),
    ],
)
def test_keyword(text, anywhere, whole_line):
    assert fires(KeywordTerminationCondition("APPROVED"), text) is anywhere
    assert fires(KeywordTerminationCondition("APPROVED", whole_line=True), text) is whole_line


def test_keyword_case_is_unicode_case():
    assert fires(KeywordTerminationCondition("straße"), "STRASSE")
    assert fires(KeywordTerminationCondition("validé"), "VALIDE\u0301")
    assert not fires(KeywordTerminationCondition("OK", case_sensitive=True), "ok")


@given(st.text(min_size=1).filter(lambda text: text.strip() and text.splitlines() == [text]))
def test_any_keyword_matches_itself_on_a_line(keyword):
    assert fires(KeywordTerminationCondition(keyword, whole_line=True), f"Hm.\n{keyword}\nBye")


def test_regex():
    assert fires(RegexTerminationCondition("final.*answer"), "My FINAL\nanswer")
    assert not fires(RegexTerminationCondition("final.*answer", flags=re.NOFLAG), "final\nanswer")


def test_agent_id_matches_exactly():
    calls = (ToolCall(name="x"),)
    for kind in (
        KeywordTerminationCondition,
        RegexTerminationCondition,
        ToolCallTerminationCondition,
    ):
        assert fires(kind("x", "Reviewer"), "x", tool_calls=calls)
        assert not fires(kind("x", "reviewer"), "x", tool_calls=calls)
        assert not fires(kind("y"), "x", tool_calls=calls)
        with pytest.raises(ValueError, match="blank"):
            kind(" ")


def test_token_budget():
    budget = TokenBudgetTerminationCondition(10)
    assert [fires(budget, usage=Usage(total_tokens=n)) for n in (9, 10)] == [False, True]
    with pytest.raises(ValueError, match="at least 1"):
        TokenBudgetTerminationCondition(0)
