"""A Hypothesis strategy for graphs, and real nodes that act a graph out.

Each visit has a label such as `n3@2@1#0`: the node, its rounds and its item. Everything that a
visit does follows from its label and the graph's seed, so an oracle can tell what must happen.
"""

import asyncio
import re
from collections import Counter
from dataclasses import dataclass, field
from zlib import crc32

from agent_framework import tool
from hypothesis import strategies as st
from pydantic import BaseModel

from needlr_core import edge_from, graph_node, loops_to, sent_back
from needlr_core.runtime.turns.context import current_visit
from needlr_core.testing import tool_call
from tests.support.graphs import AnsweringClient, agent_node, graph


class Out(BaseModel):
    label: str
    bits: int


@dataclass
class NodeSpec:
    id: str
    kind: str  # "agent", "async" or "sync"
    after: dict[str, object]  # By source: "plain", "each", "otherwise", or the bit that is tested.
    join: str = "settled"
    route: str = "all"
    optional: bool = False
    answer: bool = False
    loops: list[tuple[str, int]] = field(default_factory=list)  # Heads, with their max_rounds.

    @property
    def is_mapped(self):
        return "each" in self.after.values()


@dataclass
class GraphSpec:
    nodes: dict[str, NodeSpec]
    seed: int

    def dice(self, label, question, sides):
        return (crc32(f"{self.seed} {question} {label}".encode()) * 2654435761 >> 16) % sides

    def output(self, label):
        """None if the visit of an optional node fails."""
        is_optional = self.nodes[re.match(r"\w+", label)[0]].optional
        if is_optional and self.dice(label, "fails", 3) == 0:
            return None
        return Out(label=label, bits=self.dice(label, "bits", 4096))


def has_bit(output, bit):
    return bool(output.bits >> bit & 1)


def goes_back(output):
    return output.bits % 3 > 0


def items(output):
    return [f"{output.label}:{index}" for index in range(output.bits % 4)]


@st.composite
def graphs(draw, max_nodes=8):
    """Valid graphs with joins, routes, maps, optional nodes, nested loops and races."""
    count = max_nodes - draw(st.integers(0, max_nodes - 1))
    nodes, dominators = {}, {}
    for position, number in enumerate(draw(st.permutations(range(count)))):
        size = min(position, draw(st.sampled_from([1, 1, 1, 2, 2, 2, 3, 0])))
        sources = draw(st.permutations(list(nodes)[-4:]))[:size]
        kind = draw(st.sampled_from(["async", "agent", "async", "agent", "sync"]))
        after = {source: draw(_edges(nodes, source, position, size)) for source in sources}
        spec = NodeSpec(f"n{number}", kind, after, optional=draw(st.integers(0, 4)) == 4)
        if size > 1:
            spec.join = draw(st.sampled_from(["race", "settled", "race", "all"]))
        nodes[spec.id] = spec
        above = [dominators[source] for source in sources] or [set()]
        dominators[spec.id] = {spec.id} | set.intersection(*above)
    for spec in nodes.values():
        if len(_tested_edges(nodes, spec.id)) > 1:
            spec.route = draw(st.sampled_from(["all", "first"]))
    unmapped = [each for each in nodes if not nodes[each].is_mapped]
    for _ in range(draw(st.sampled_from([2, 0, 3, 1]))):
        tails = [each for each in unmapped if not nodes[each].loops]
        if tails:  # The longest loop is likely, and then others nest in it.
            tail = draw(st.sampled_from(sorted(tails, key=lambda each: -len(dominators[each]))))
            heads = [each for each in unmapped if each in dominators[tail]]
            is_first = len(tails) == len(unmapped)
            head = draw(st.sampled_from(heads if is_first else [*heads[1:], *heads[::-1]]))
            nodes[tail].loops.append((head, draw(st.integers(2, 3))))
    for node_id in draw(st.sets(st.sampled_from(list(nodes)), max_size=3)):
        nodes[node_id].answer = True
    return GraphSpec(nodes, draw(st.integers(0, 10_000)))


def _tested_edges(nodes, source):
    return [each for each in nodes.values() if isinstance(each.after.get(source), int)]


def _edges(nodes, source, bit, size):
    kinds = ["plain", "plain"]
    if not nodes[source].is_mapped:
        kinds += [bit, "each"] if size == 1 else [bit]
        has_otherwise = any(each.after.get(source) == "otherwise" for each in nodes.values())
        if _tested_edges(nodes, source) and not has_otherwise:
            kinds.append("otherwise")
    return st.sampled_from(kinds)


class LiveGraph:
    """Nodes that are late, fail once and ask for approvals. It records what they get and do."""

    def __init__(self, spec):
        self.spec = spec
        self.calls = Counter()
        self.inputs = {}
        self._failed = set()
        self._members = {}
        for each in spec.nodes.values():
            self._members[each.id] = self._declare(each)

    def workflow(self, **options):
        return graph(*self._members.values(), client=AnsweringClient(self._answer), **options)

    def _declare(self, spec):
        after = [self._edge(source, kind) for source, kind in spec.after.items()]
        options = {"after": after, "join": spec.join, "route": spec.route}
        options |= {"optional": spec.optional, "answer": spec.answer}
        if spec.kind == "agent":
            member = agent_node(spec.id, Out, [self._tool()], **options)
        else:
            member = graph_node("g", **options)(self._function(spec))
        for head, max_rounds in spec.loops:
            loops_to("g", self._members.get(head), when=goes_back, max_rounds=max_rounds)(member)
        return member

    def _edge(self, source_id, kind):
        source = self._members[source_id]
        if kind == "plain":
            return source
        if kind == "each":
            return edge_from(source).each(items, limit=2)
        if kind == "otherwise":
            return edge_from(source).otherwise()
        return edge_from(source).when(lambda output: has_bit(output, kind), order=kind)

    def _tool(self):
        @tool(approval_mode="always_require")
        async def sign(label: str) -> str:
            """Sign the work."""
            self.calls[label, "tool"] += 1
            return "signed"

        return sign

    def _function(self, spec):
        def finish(given, back=()):
            given = [*(given if isinstance(given, list) else [given]), *back]
            self.inputs[_label()] = [getattr(each, "label", each) for each in given]
            return self._output("function")

        async def plain(given) -> Out:
            await self._delay()
            return finish(given)

        async def head(given, back=sent_back()) -> Out:
            await self._delay()
            return finish(given, back)

        def sync(given) -> Out:
            return finish(given)

        is_head = any(spec.id in dict(each.loops) for each in self.spec.nodes.values())
        function = head if is_head else sync if spec.kind == "sync" else plain
        function.__name__ = function.__qualname__ = spec.id
        return function

    async def _answer(self, _agent_id, messages):
        label = _label()
        await self._delay()
        heard = [each.text for each in messages if each.role == "user"]
        self.inputs[label] = re.findall(r"n\d+[@#:\d]*(?=\"|$)", "\n".join(heard), re.MULTILINE)
        if self.spec.dice(label, "asks", 3) == 0 and not self.calls[label, "asking"]:
            self.calls[label, "asking"] += 1
            return tool_call("sign", label=label)
        return self._output("model")

    async def _delay(self):
        for _ in range(self.spec.dice(_label(), "delay", 6) ** 2):
            await asyncio.sleep(0)

    def _output(self, caller):
        label = _label()
        may_retry = not self.spec.nodes[re.match(r"\w+", label)[0]].optional
        if may_retry and self.spec.dice(label, "flaky", 6) == 0 and label not in self._failed:
            self._failed.add(label)
            raise OSError("down for a moment")
        self.calls[label, caller] += 1
        if (output := self.spec.output(label)) is None:
            raise OSError("down for good")
        return output


def _label():
    return current_visit.get().rpartition("/")[2]
