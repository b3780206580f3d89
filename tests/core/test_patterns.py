"""A pattern means what it means in `re`, although `regex` does the search."""

import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from needlr_core import KeywordTerminationCondition, RegexTerminationCondition, TerminationContext

CHARACTERS = "abAiIsk1_ \n]:\xe9"
ATOMS = [
    *CHARACTERS,
    *[
        r".",
        r"\w",
        r"\W",
        r"\s",
        r"\S",
        r"\d",
        r"\b",
        r"\B",
        r"^",
        r"$",
        r"\A",
        r"\Z",
        r"\x61",
        r"\.",
        r"\1",
        r"[^a]",
        r"[a-z]",
        r"[]a]",
        r"[^]\W]",
    ],
    *("a{}", "#b\n", "(?i:a)"),
]
GROUPS = ["({})", "(?:{})", "(?={})", "(?!{})", "(?<={})", "(?<!{})", "(?>{})", "(?P<n>{})"]
REPEATS = ["", "", "", "*", "+", "?", "*?", "+?", "{2}", "{,2}", "{1,}", "*+"]


def sequences(items, repeats):
    repeated = st.tuples(items, st.sampled_from(repeats)).map("".join)
    return st.lists(repeated, min_size=1, max_size=3).map("".join)


simple = sequences(st.sampled_from(ATOMS), REPEATS)
choices = st.lists(simple, min_size=1, max_size=2).map("|".join)
groups = st.builds(str.format, st.sampled_from(GROUPS), choices)
patterns = st.tuples(
    st.sampled_from(["", "", "(?i)", "(?a)", "(?x)"]), simple | sequences(groups, ["", "?", "{2}"])
).map("".join)
flag_sets = st.sets(st.sampled_from([re.I, re.S, re.M, re.A, re.X])).map(sum)


def stops(condition, text):
    return condition.should_terminate(TerminationContext(agent_id="Reviewer", text=text))


@settings(max_examples=500, derandomize=True, deadline=None)
@given(patterns.filter(str.strip), flag_sets, st.lists(st.text(CHARACTERS, min_size=1), min_size=3))
def test_answers_and_errors_are_those_of_re(pattern, flags, texts):
    try:
        expected = re.compile(pattern, flags)
    except re.error as error:
        with pytest.raises(re.error, match=re.escape(error.msg)):
            RegexTerminationCondition(pattern, flags=flags)
        return
    condition = RegexTerminationCondition(pattern, flags=flags)
    for text in texts:
        assert stops(condition, text[:12]) == bool(expected.search(text[:12]))


@pytest.mark.parametrize("pattern", [".*APPROVED.*", r".*\b(APPROVED|LGTM)\b"])
def test_a_long_reply(pattern):
    text = "The draft needs more work \u26a0\ufe0f. " * 1400
    assert not stops(RegexTerminationCondition(pattern), text)
    assert stops(RegexTerminationCondition(pattern), text + "Approved")


def test_a_pattern_that_only_regex_refuses_is_an_error_of_re():
    with pytest.raises(re.error, match="expected }"):
        RegexTerminationCondition("order{id}")


@settings(derandomize=True, deadline=None)
@given(st.text("*_a.", min_size=1, max_size=3), st.text("*_a. ", max_size=6))
def test_a_whole_line_keyword_may_itself_be_emphasis(keyword, line):
    expected = re.fullmatch(f"[*_ ]*{re.escape(keyword)}[*_ .]*", line)
    assert stops(KeywordTerminationCondition(keyword, whole_line=True), line) == bool(expected)
