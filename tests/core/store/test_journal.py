"""The journal gives back the tree that was saved last, and stays small."""

import json

from hypothesis import given
from hypothesis import strategies as st

from needlr_core import ToolCall, Turn
from needlr_core.runtime.state import codec
from needlr_core.store.journal import Journal, replay

SHARED = [Turn(agent_id="A", text=str(number), item=number or None) for number in range(6)]

values = st.recursive(
    st.sampled_from([None, True, 1, 1.0, float("nan"), "", "\0\ud800", {1: 2}, *SHARED]),
    lambda inner: st.one_of(
        st.lists(inner, max_size=6),
        st.lists(inner, max_size=6).map(tuple),
        st.dictionaries(st.sampled_from("abc"), inner),
        st.builds(ToolCall, name=st.just("t"), arguments=st.fixed_dictionaries({"a": inner})),
    ),
    max_leaves=12,
)
trees = st.fixed_dictionaries({"turns": st.lists(st.sampled_from(SHARED)), "other": values})


def saved(trees):
    """The entries that the database holds after each save."""
    journal, entries = Journal(), []
    for tree in trees:
        journal, entry = journal.after(tree)
        if entry:
            entries = [entry.text] if entry.is_first else [*entries, entry.text]
        yield entries


@given(st.lists(trees, min_size=2, max_size=5))
def test_the_entries_add_up_to_the_last_tree(trees):
    for tree, entries in zip(trees, saved(trees), strict=True):
        expected = json.loads(json.dumps(codec.dump(tree)))
        assert codec.are_equal(replay(entries)[0], expected)


def test_an_item_in_the_middle_of_a_long_list_is_written_alone():
    turns = [Turn(agent_id="A", text=str(number)) for number in range(1000)]
    before = (*turns[:300], *turns[301:700], *turns[701:])
    _, entries = saved([{"turns": before}, {"turns": tuple(turns)}])
    assert entries[-1].count("agent_id") == 2


def test_what_was_replaced_or_removed_does_not_stay():
    *_, entries = saved([*({"text": str(n) * 100_000} for n in range(10)), {"text": ""}])
    assert len("".join(entries)) < 100


def test_a_dict_of_a_user_keeps_its_order():
    states = [{"b": 1}, {"a": 1, "b": 1}, {"b": 1, "a": 1}, {"a": 1, "c": 1}]
    trees = [{"sessions": {"Clerk": state}} for state in states]
    for state, entries in zip(states, saved(trees), strict=True):
        assert list(replay(entries)[0]["sessions"]["Clerk"]) == list(state)
