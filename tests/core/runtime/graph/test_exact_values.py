"""A value comes back equal from JSON, or it is refused."""

import json
import math
import threading
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from types import new_class
from typing import Annotated, Any

import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PrivateAttr, SecretStr

from needlr_core import Returns, WorkflowResult, WorkflowRunError, human, run_workflow
from tests.support.graphs import graph, node
from tests.support.runs import stored

pytestmark = pytest.mark.reflected_only

PICTURE = b"\x89PNG\r\n\x1a\n\x00\xff"

SCAN_DATA = {"Picture": PICTURE, "best": math.inf}


class Town(BaseModel):
    name: str


class Port(Town):
    berths: int


class Trip(BaseModel):
    stops: list[Town]


class Order(BaseModel):
    cents: int
    discount: int = Field(default=0, exclude=True)


class Login(BaseModel):
    password: SecretStr


class Hidden(BaseModel):
    token: str = Field(exclude=True)
    note: str = "hunter2"


class Price(BaseModel):
    cents: Annotated[int, AfterValidator(lambda euros: euros * 100)]


class Counter(BaseModel):
    _seen: int = PrivateAttr(0)

    def counted(self):
        self._seen += 1
        return self


class Scan(BaseModel):
    model_config = ConfigDict(strict=True)

    picture: bytes = Field(alias="Picture")
    best: float | None = None
    day: date = date(2030, 1, 2)


class Loose(BaseModel):
    details: Any


class Tree(BaseModel):
    child: "Tree | None" = None


@dataclass(eq=False)
class Point:
    x: float


def tree(levels):
    value = None
    for _ in range(levels):
        value = Tree(child=value)
    return value


def lists(levels):
    value = 1
    for _ in range(levels):
        value = [value]
    return value


def relay(annotation, value):
    """A graph whose first node returns the value, and what its second node got."""
    got = []

    @node()
    async def give() -> annotation:
        return value

    @node(after=give)
    async def take(value) -> None:
        got.append(value)

    return graph(give, take), give, got


@pytest.mark.parametrize(
    ("annotation", "value", "problem"),
    [
        (Order, Order(cents=1000, discount=300), "'discount' changes"),
        (Hidden, Hidden(token="hunter2"), "'token' is not valid"),
        (list[Login], [Login(password="hunter2")], "'0.password' is a secret"),
        (SecretStr, SecretStr("hunter2"), "it is a secret"),
        (Town, Port(name="hunter2", berths=12), "Port would be read back from JSON as Town"),
        (Trip, Trip(stops=[Port(name="B", berths=1)]), "'stops.0' has the wrong class: Port"),
        (dict[str, Any], {"total": Decimal("1.10")}, "'total' .*Decimal .* as str"),
        (Loose, Loose(details={"pair": (1, 2)}), "'details.pair' .*tuple .* as list"),
        (Any, {1: "hunter2"}, "'1' is lost, or its key changes"),
        (Loose, Loose(details=[threading.Lock()]), "'details.0' is a lock"),
        (dict[str, Iterable[int]], {"rows": [1]}, "'rows' can be read only once"),
        (Price, Price(cents=5), "'cents' changes"),
        (Counter, Counter().counted(), "'_seen' changes"),
        *((Tree, tree(levels), "at most 100 levels") for levels in (101, 300, 2000)),
        *((Any, lists(levels), "at most 100 levels") for levels in (101, 300, 2000)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_value_that_would_change_fails_its_node(annotation, value, problem):
    workflow, _, got = relay(annotation, value)
    with pytest.raises(WorkflowRunError, match=f"give failed .*{problem}") as failure:
        await run_workflow(workflow, "Go.")
    assert got == []
    assert "hunter2" not in f"{failure.value} {failure.value.result.to_json()}"


@pytest.mark.parametrize(
    ("annotation", "value"),
    [
        (bytes, PICTURE),
        (bytes, b"text"),
        (Any, {"file": b"text", "best": -math.inf}),
        (list[float | None], [math.inf, None]),
        (Scan, Scan(Picture=b"text", best=math.inf)),
        (dict[int, list[Scan]], {1: [Scan(Picture=PICTURE)]}),
        (list[str], ["caf\udce9"]),
        (Tree, tree(100)),
        (Any, lists(100)),
        (list[str], ['"[' * 300]),
    ],
    ids=lambda _: "",
)
async def test_bytes_and_infinite_floats_survive(run, annotation, value):
    workflow, give, got = relay(annotation, value)
    assert [stored(await run(workflow, "Go.")).output_of(give)] == got == [value]


async def test_values_that_are_never_equal_to_a_copy_still_pass():
    workflow, _, got = relay(Point, Point(math.nan))
    await run_workflow(workflow, "Go.")
    assert math.isnan(got[0].x)

    workflow, _, got = relay(Iterable[bytes], iter([PICTURE]))
    await run_workflow(workflow, "Go.")
    assert list(got[0]) == [PICTURE]


async def test_a_model_given_as_the_message_arrives_equal_or_is_refused(run):
    @node()
    def start(scan: Scan) -> Scan:
        return scan

    scan = Scan(Picture=PICTURE, best=math.inf)
    assert (await run(graph(start), scan)).output_of(start) == scan
    with pytest.raises(ValueError, match="'password' is a secret"):
        await run(graph(start), Login(password="hunter2"))


async def test_a_subclass_given_as_the_message_does_not_lose_its_fields(run):
    @node()
    def start(town: Town) -> str:
        return town.name

    with pytest.raises(ValueError, match="start would get this Port as a Town"):
        await run(graph(start), Port(name="Bergen", berths=12))


def person(model):
    return human(node()(new_class("Expert", (Returns[model],))))


@pytest.mark.parametrize("answer", [Scan(Picture=PICTURE, best=math.inf), SCAN_DATA])
async def test_a_persons_answer_arrives_equal(run, answer):
    expert = person(Scan)
    paused = stored(await run(graph(expert), "Go."))
    result = await run(graph(expert), previous=paused, answers={paused.questions[0].id: answer})
    assert stored(result).output_of(expert) == Scan(**SCAN_DATA)


@pytest.mark.parametrize(
    ("model", "answer", "problem"),
    [
        (Login, Login(password="hunter2"), "'password' is a secret"),
        (Login, {"password": SecretStr("hunter2")}, "'password' is a secret"),
        (Order, Order(cents=1, discount=1), "'discount' changes"),
        (Town, Port(name="Bergen", berths=1), "Port would be read back from JSON as Town"),
        (Loose, {"details": lists(100)}, "at most 100 levels"),
    ],
)
async def test_an_answer_that_would_change_is_refused(model, answer, problem):
    workflow = graph(person(model))
    paused = await run_workflow(workflow, "Go.")
    with pytest.raises(ValueError, match=problem):
        await run_workflow(workflow, previous=paused, answers={paused.questions[0].id: answer})


async def test_an_output_that_format_2_stored_with_a_loss_loads_as_it_did():
    workflow, give, _ = relay(Scan, Scan(Picture=b"text"))
    data = json.loads((await run_workflow(workflow, "Go.")).to_json()) | {"format": 2}
    assert data["turns"][0]["_output"] == '{"picture":"text","best":null,"day":"2030-01-02"}'
    assert WorkflowResult.from_json(json.dumps(data)).output_of(give) == Scan(Picture=b"text")


PLAIN = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.binary()
LOSSY = (
    st.decimals(allow_nan=False)
    | st.dates()
    | st.builds(SecretStr, st.text())
    | st.builds(Port)
    | st.just({"needlr:base64": "AA=="})
)
STORABLE = st.recursive(
    PLAIN | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner),
    max_leaves=6,
)
ANYTHING = st.recursive(
    PLAIN | LOSSY,
    lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(PLAIN | st.text(), inner),
    max_leaves=4,
)


@seed(1)
@settings(max_examples=60, deadline=None)
@given(st.tuples(STORABLE, st.just(True)) | st.tuples(ANYTHING, st.just(False)), st.booleans())
async def test_what_is_stored_comes_back_equal(example, is_in_a_model):
    value, must_pass = example
    annotation, value = (Loose, Loose(details=value)) if is_in_a_model else (Any, value)
    workflow, give, got = relay(annotation, value)
    try:
        result = await run_workflow(workflow, "Go.")
    except WorkflowRunError as error:
        refusal = str(error)
    else:
        assert [stored(result).output_of(give)] == got == [value]
        return
    assert not must_pass
    assert "give failed with UnstorableError" in refusal
