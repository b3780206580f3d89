"""What a random graph must do, worked out one visit at a time and with no part of the engine."""

from dataclasses import dataclass, field

from tests.support.random_graphs import goes_back, has_bit, items


@dataclass
class Expected:
    """One visit."""

    node_id: str
    label: str
    round: int
    item: int | None
    has_output: bool
    inputs: list[list[str]]
    """The lists of labels that it may get. Only a race has more than one."""
    may_be_cancelled: bool


@dataclass
class _Done:
    labels: list[str]
    targets: set[str] = field(default_factory=set)
    back_to: str | None = None
    refuses: str | None = None
    """The head of the loop whose test was still true in its last round."""
    is_dead_end: bool = False
    has_failed: bool = False
    may_be_cancelled: bool = False


class Oracle:
    def __init__(self, spec):
        self._spec, self._nodes = spec, spec.nodes
        heads = {head for each in spec.nodes.values() for head, _ in each.loops}
        self._loops = {head: self._loop_of(head) for head in heads}
        self._done = {}
        self.visits = []
        self._run_scope(set(spec.nodes), None, {}, [], may_be_cancelled=False)
        ran_out = [each.may_be_cancelled for each in self._done.values() if each.is_dead_end]
        self.stop_reasons = {"max_iterations"} if ran_out else set()
        marked = {node.id for node in spec.nodes.values() if node.answer}
        answer_nodes = marked or self._last_of(set(spec.nodes))
        finished = {key: self._done[key] for key in answer_nodes & self._done.keys()}
        answering = self._last_of({key for key, done in finished.items() if done.labels})
        labels = {label for key in answering for label in finished[key].labels}
        self.answer = [visit.label for visit in self.visits if visit.label in labels]
        """The labels of the outputs in the result's text."""
        is_whole = finished.keys() == answer_nodes
        is_whole &= not any(done.has_failed for done in finished.values())
        if all(ran_out):
            self.stop_reasons.add("completed" if self.answer or is_whole else "incomplete")

    def _last_of(self, ids):
        return ids - {source for key in ids for source in self._upstream_of(key)}

    def _upstream_of(self, node_id):
        sources = set(self._nodes[node_id].after)
        for loop in self._loops.values():
            if node_id not in loop and loop & sources:
                sources |= loop
        return sources.union(*map(self._upstream_of, sources))

    def _tails_of(self, head):
        return sorted(each.id for each in self._nodes.values() if head in dict(each.loops))

    def _loop_of(self, head):
        inside, todo = {head}, self._tails_of(head)
        while todo:
            if (each := todo.pop()) not in inside:
                inside.add(each)
                todo += [*self._nodes[each].after, *self._tails_of(each)]
        return inside

    def _run_scope(self, ids, head, rounds, back, *, may_be_cancelled):
        inner = [each for each in self._loops if each in ids and each != head]
        units = {each: self._loops[each] if each in inner else {each} for each in ids}
        units = {
            key: unit for key, unit in units.items() if not any(unit < u for u in units.values())
        }

        def only_feeds_races(key):
            targets = [k for k in units if k != head and units[key] & self._nodes[k].after.keys()]
            return bool(targets) and all(
                self._nodes[each].join == "race" or only_feeds_races(each) for each in targets
            )

        listed = set()
        while listed != ids:
            key = min(
                key
                for key in units.keys() - listed
                if key == head or listed >= self._nodes[key].after.keys()
            )
            listed |= units[key]
            is_unsure = may_be_cancelled or only_feeds_races(key)
            if not (inputs := self._inputs(self._nodes[key])):
                continue
            if key in inner:
                self._run_loop(key, rounds, may_be_cancelled=is_unsure)
            else:
                inputs = [[*each, *back] for each in inputs] if key == head else inputs
                self._visit(self._nodes[key], rounds, inputs, may_be_cancelled=is_unsure)

    def _run_loop(self, head, rounds, *, may_be_cancelled):
        ids, back = self._loops[head], []
        for number in range(1, 100):
            self._done = {key: each for key, each in self._done.items() if key not in ids}
            now = {**rounds, head: number}
            self._run_scope(ids, head, now, back, may_be_cancelled=may_be_cancelled)
            tails = [self._done[each] for each in self._tails_of(head) if each in self._done]
            if not (senders := [each.labels[0] for each in tails if each.back_to == head]):
                if any(tail.refuses == head for tail in tails):
                    for key in ids & self._done.keys():
                        if self._done[key].refuses != head:
                            self._done[key].targets &= ids
                return
            back = [*back, *senders]

    def _inputs(self, node):
        """Empty if the node is skipped."""
        done = [self._done[each] for each in node.after if each in self._done]
        taken = [each.labels for each in done if node.id in each.targets]
        if node.join == "race":
            return taken
        needed = len(node.after) if node.join == "all" else min(1, len(node.after))
        return [[label for each in taken for label in each]] if len(taken) >= needed else []

    def _visit(self, node, rounds, inputs, *, may_be_cancelled):
        base = node.id + "".join(f"@{number}" for number in rounds.values())
        visits = [(base, None, inputs)]
        if node.is_mapped:
            listed = items(self._spec.output(inputs[0][0]))
            visits = [(f"{base}#{index}", index, [[item]]) for index, item in enumerate(listed)]
        done = self._done[node.id] = _Done([], may_be_cancelled=may_be_cancelled)
        number = [1, *rounds.values()][-1]
        for label, item, given in visits:
            has_output = self._spec.output(label) is not None
            done.labels += [label] * has_output
            done.has_failed |= not has_output
            self.visits.append(
                Expected(node.id, label, number, item, has_output, given, may_be_cancelled)
            )
        edges = {k: each.after[node.id] for k, each in self._nodes.items() if node.id in each.after}
        if node.is_mapped:
            done.targets = set(edges)
        elif done.labels:
            self._route(node, rounds, edges, done)

    def _route(self, node, rounds, edges, done):
        output = self._spec.output(done.labels[0])
        wants_back = bool(node.loops) and goes_back(output)
        if wants_back and rounds[node.loops[0][0]] < node.loops[0][1]:
            done.back_to = node.loops[0][0]
            return
        true = [key for key, bit in edges.items() if isinstance(bit, int) and has_bit(output, bit)]
        true = sorted(true, key=edges.get)[: 1 if node.route == "first" else None]
        others = [*([] if wants_back else ["plain", "each"]), *([] if true else ["otherwise"])]
        done.targets = {*true, *(key for key, kind in edges.items() if kind in others)}
        done.refuses = node.loops[0][0] if wants_back else None
        done.is_dead_end = wants_back and not done.targets
