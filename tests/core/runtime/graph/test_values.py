"""What nodes get and give, and what the result holds."""

import threading
from datetime import date

import pytest
from agent_framework import Message
from pydantic import BaseModel

from needlr_core import (
    TopologyError,
    WorkflowRunError,
    edge_from,
    output_of,
    outputs_of,
    run_workflow,
)
from needlr_core.testing import ScriptedChatClient
from tests.support.graphs import agent_node, broken, graph, node, step
from tests.support.runs import seen, stored


class Claim(BaseModel):
    amount: int


def giving(annotation, value, **options):
    def give() -> annotation:
        return value

    return node(**options)(give)


def taking(annotation, **options):
    def take(value: annotation) -> str:
        return repr(value)

    return node(**options)(take)


async def test_an_agent_sees_history_edges_and_sees_but_no_sibling(run):
    root = step("root")
    a, b, sibling = (step(name, after=root) for name in ("aaa", "bbb", "sibling"))
    reader = agent_node("Reader", after=[b, a], sees=[root], answer=True)
    client = ScriptedChatClient({reader: ["First.", "Second."]})
    first = await run(graph(root, a, b, sibling, reader, client=client), "One.")
    second = await run(
        graph(root, a, b, sibling, reader, client=client), "Two.", previous=stored(first)
    )
    last_words = [text.split()[-1] for _, text in seen(client.requests[1])]
    assert last_words == ["One.", "First.", "Two.", "bbb", "aaa", "root"]
    assert [each.text for each in second.history] == ["One.", "First.", "Two.", "Second."]
    assert stored(second).text == "Second."


@pytest.mark.parametrize(("item", "text"), [(Claim(amount=7), '{"amount":7}'), ("", "Continue.")])
async def test_an_item_takes_the_place_of_the_conversation(run, item, text):
    root = step("root")
    worker = agent_node("Worker", after=edge_from(root).each(lambda _: [item]))
    client = ScriptedChatClient({worker: ["Done."]})
    await run(graph(root, worker, client=client), "Go.")
    assert seen(client.requests[0]) == [("user", text)]


@pytest.mark.parametrize(
    ("annotation", "value", "text"),
    [
        (str, "7", "7"),
        (str, "null", "null"),
        (str, "caf\udce9", "caf\udce9"),
        (int, 7, "7"),
        (str | None, None, ""),
        (tuple[int, date], (1, date(2020, 1, 2)), '[1,"2020-01-02"]'),
        (dict[int, Claim], {1: Claim(amount=7)}, '{"1":{"amount":7}}'),
    ],
    ids=ascii,
)
async def test_a_value_arrives_as_it_was_given(run, annotation, value, text):
    give = giving(annotation, value)
    result = stored(await run(graph(give, taking(annotation, after=give)), "Go."))
    assert (result.turns[0].text, result.output_of(give), result.text) == (text, value, repr(value))


async def test_an_agent_with_a_response_format_and_no_returns_gives_text(run):
    source = agent_node("Source")
    workflow = graph(
        source,
        taking(str, after=source),
        client=ScriptedChatClient({source: [Claim(amount=7)]}),
        configure=lambda _: {"default_options": {"response_format": Claim}},
    )
    assert (await run(workflow, "Go.")).text == repr('{"amount":7}')


@pytest.mark.parametrize(("annotation", "value"), [(str, '{"amount":7}'), (Claim, Claim(amount=7))])
async def test_a_root_gets_the_message(run, annotation, value):
    assert (await run(graph(taking(annotation)), Claim(amount=7))).text == repr(value)


async def test_each_reader_gets_its_own_copy_and_a_sync_one_runs_in_a_thread(run):
    give = giving(list[int], [1])

    @node(after=give)
    def spoil(numbers: list[int]) -> bool:
        numbers.clear()
        return threading.current_thread() is threading.main_thread()

    @node(after=spoil)
    def read(one=output_of(give), many=outputs_of(give), *, user="nobody") -> str:
        return f"{one} {many} {user}"

    result = await run(graph(give, spoil, read), "Go.")
    assert (result.text, result.output_of(spoil)) == ("[1] [[1]] nobody", False)


async def test_the_answer_is_empty_if_its_node_gave_none(run):
    root = step("root")
    answer = step("answer", broken, after=root, answer=True, optional=True)
    result = stored(await run(graph(root, answer), "Go."))
    assert (result.text, [each.text for each in result.history]) == ("", ["Go."])
    assert "down" in result.turns[1].error
    with pytest.raises(LookupError):
        result.output_of(answer)


@pytest.mark.parametrize(
    ("given", "wanted"),
    [
        (int, str),
        (int, list[int]),
        (list[int], list[str]),
        (Claim, Message),
        (threading.Event, str),
    ],
)
def test_types_that_cannot_fit_are_refused(given, wanted):
    give = giving(given, None)
    with pytest.raises(TopologyError, match="NDL150"):
        graph(give, taking(wanted, after=give))


def test_a_join_must_take_a_list():
    a, b = step("a"), step("b")
    with pytest.raises(TopologyError, match=r"NDL150.*gets list\[str\]"):
        graph(a, b, taking(str, after=[a, b]))


@pytest.mark.parametrize(("given", "wanted"), [(int, float), (int, int | None), (Claim, BaseModel)])
async def test_types_that_may_fit_are_allowed(run, given, wanted):
    value = Claim(amount=7) if given is Claim else 7
    give = giving(given, value)
    assert (await run(graph(give, taking(wanted, after=give)), "Go.")).text == repr(value)


class Accepted(BaseModel):
    why: str


class Refused(BaseModel):
    why: str


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (Accepted | Refused, Refused(why="x")),
        (dict[str, list[Accepted | Refused]], {"all": [Accepted(why="x"), Refused(why="x")]}),
    ],
)
async def test_a_value_is_never_read_back_as_another_class(annotation, value):
    with pytest.raises(WorkflowRunError, match="Refused would be read back from JSON as Accepted"):
        await run_workflow(graph(giving(annotation, value)), "Go.")
