"""Over random graphs, valid and broken, both readers give the same topology and the same codes."""

import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import event, given
from hypothesis import strategies as st

from needlr_codegen.project.cache import Cache
from needlr_codegen.project.layout import select
from needlr_codegen.project.sources import Sources
from needlr_codegen.scan.analysis import Analysis
from needlr_core.discovery.classes import LiveClasses
from needlr_core.discovery.package import Package
from needlr_core.topology.assemble import Assembler, members_by_workflow
from needlr_core.topology.project import check_project
from tests.support.projects import Project

OURS = ["agent", "graph_node", "loops_to", "edge_from", "output_of", "outputs_of", "sent_back"]
OURS += ["from_request", "shared_state"]
MODULES = ["shop.first", "shop.inner.second", "audit.third"]
# How to import our names, and how to spell one afterwards.
STYLES = [
    ("from needlr_core import *", "{}"),
    ("import needlr_core as n", "n.{}"),
    ("from shop.kit import *", "my_{}"),
    ("from shop import kit", "kit.my_{}"),
]
KIT = "\n".join(f"from needlr_core import {name} as my_{name}" for name in OURS)
LISTS = ["[{}]", "({},)", "[*[{}]]", "[] + [{}]"]


class Writer:
    """Writes the source of one node. A careful one breaks a rule only by chance."""

    def __init__(self, draw, spelling, earlier, careless):
        self.draw, self.spell = draw, spelling.format
        self.earlier, self.careless = earlier, careless

    def pick(self, choices, mistakes=()):
        return self.draw(st.sampled_from([*choices, *(mistakes if self.careless else ())]))

    def some(self, most):
        if not self.earlier:
            return []
        sources = st.sampled_from(self.earlier)
        return self.draw(st.lists(sources, max_size=most, unique=not self.careless))

    def edge(self, source, may_map):
        test = self.pick(["output: output"], ["output: output.new", "one, two: one"])
        when = f".when(lambda {test}, order={self.pick([len(self.earlier)], [0])})"
        each = [".each(list, limit=len('ab'))"]
        method = self.pick(["", "", when, *each * may_map], [".otherwise()", *each])
        return f"{self.spell('edge_from')}({source}){method}" if method else source

    def node(self, name):
        sources = self.some(3) or self.earlier[-1:] * self.pick([1, 0])
        entries = ", ".join(self.edge(source, len(sources) == 1) for source in sources)
        after = self.pick(LISTS + ["{}"] * (len(sources) == 1)).format(entries) if entries else "()"
        lines = [f"AFTER = {after}"]
        sees = self.some(1) if self.careless else sources[:1]
        options = [
            f"after={self.pick([after, 'AFTER'])}",
            self.pick(["join='all'", "join='race'", "timeout=2 ** 3"]),
            self.pick(["route='all'", "route='first'", "route='one'"]),
            self.pick(["optional=False", "optional=True"]),
            self.pick(["repeatable=False", "repeatable=True"]),
            self.pick(["previous_only=False", "previous_only=True"]),
            self.pick(["answer=False", "answer=True"]),
            f"sees=[{', '.join(sees * self.pick([0, 1]))}]",
        ]
        for graph in self.pick([["g"]], [["g"]] * 5 + [[], ["h"], ["g", "h"], ["g", "g"]]):
            lines.append(f"@{self.spell('graph_node')}({graph!r}, {', '.join(options)})")
        for _ in range(self.pick([0, 0, 0, 1], [2])):
            head = self.pick(["None"], self.earlier)
            lines.append(f"@{self.spell('loops_to')}('g', {head}, when=bool, max_rounds=2)")
        return "\n".join([*lines, self.pick([self.function, self.agent])(name, sources), ""])

    def agent(self, name, _):
        arguments = self.pick(["", f"(name='Id {name}')"], ["(name='Same')", None])
        decorator = "" if arguments is None else f"@{self.spell('agent')}{arguments}\n"
        return f"{decorator}class {name}: ..."

    def function(self, name, sources):
        parameters = [self.pick(["", "first", "first, /", "first=1"], ["first, second"])]
        for number, source in enumerate(self.some(2) if self.careless else sources):
            filler = self.spell(self.pick(["outputs_of"], ["output_of"]))
            parameters.append(f"p{number}={filler}({source})")
        parameters.append(self.pick([""], [f"back={self.spell('sent_back')}()"]))
        markers = map(self.spell, ("from_request", "shared_state"))
        parameters.append(self.pick(["", *(f"given: 'Any' = {marker}()" for marker in markers)]))
        parameters.append(self.pick(["", "*, user", "*rest, user=None, **more"]))
        returns = self.pick([" -> str", " -> 'list[int]'"], ["", " -> None", " -> 'None'"])
        signature = f"{name}({', '.join(filter(None, parameters))}){returns}"
        return f"{self.pick(['def', 'async def'])} {signature}: ..."


@st.composite
def projects(draw):
    careless = draw(st.booleans())
    homes = sorted(draw(st.lists(st.sampled_from(range(len(MODULES))), min_size=2, max_size=6)))
    places = [(MODULES[home], f"node{9 - number}") for number, home in enumerate(homes)]
    styles = {module: draw(st.sampled_from(STYLES)) for module in MODULES}
    sources = {
        module: "\n".join([styles[module][0], *(f"import {each}" for each in MODULES[:index]), ""])
        for index, module in enumerate(MODULES)
    }
    for position, (module, name) in enumerate(places):
        earlier = [n if home == module else f"{home}.{n}" for home, n in places[:position]]
        sources[module] += Writer(draw, styles[module][1], earlier, careless).node(name)
    files = {f"{module.replace('.', '/')}.py": text for module, text in sources.items()}
    return {"shop/__init__.py": "", "shop/kit.py": KIT, **files}


def read(classes):
    """The diagnostics, topologies and signatures, without the labels that only the scanner has."""
    assembler = Assembler(classes)
    check_project(assembler)
    topologies = {}
    for (kind, name), members in members_by_workflow(classes.everything()).items():
        _, _, nodes, edges, *_ = assembler.named_workflow(kind, name, members)
        topologies[name] = nodes, [edge._replace(reason=None) for edge in edges]
    signatures = {each.ref: each.signature for each in classes.everything()}
    return Counter((each.code, each.site) for each in assembler.diagnostics), topologies, signatures


@given(projects())
def test_scanning_and_reflection_agree_on_graphs(files):
    with tempfile.TemporaryDirectory() as folder, Project(Path(folder)).importable() as project:
        project.write(files)
        (selection,) = select([folder])
        reflected = read(LiveClasses([Package("shop", ()), Package("audit", ())], ()))
        for _ in ("parsed", "from the cache"):
            analysis = Analysis.of(Sources(selection.project), Cache(project.root))
            assert read(analysis.classes) == reflected
        codes = Counter(code for code, _ in reflected[0].elements())
        assert Counter(each.code for each in analysis.diagnostics) == codes
        for code in [code for code in codes if code < "NDL3"] or ["no mistake"]:
            event(code)
