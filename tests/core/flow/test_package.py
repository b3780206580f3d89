"""What importing the flows costs, and what a type checker sees."""

TYPED = """\
from needlr_core.flow import *

class Mine:
    count: int = 0
class Other: ...

async def mine(state: Mine) -> NodeResult: return NodeResult(NodeOutcome.SUCCESS)
def other(state: Other) -> NodeOutcome: return NodeOutcome.SUCCESS
def silent(state: Mine) -> None: ...
def guard(state: Other, outcome: NodeOutcome) -> bool: return True
def select(state: Other) -> ToolCallRequest | None: return None
def write(state: Other, result: ToolCallResult) -> None: ...

async def main() -> None:
    graph = FlowGraph[Mine]("a").add_node("a", mine)
    graph.add_transition("a", "a", lambda state, outcome: state.count < 3)
    count: int = (await FlowRunner(graph).run(Mine())).state.count
    graph.add_node("b", other)  # wrong
    graph.add_node("b", silent)  # wrong
    graph.add_node("b", tool_call_node(FunctionInvoker([]), select, write))  # wrong
    graph.add_transition("a", "a", guard)  # wrong
    await FlowRunner(graph).run(Other())  # wrong
    await FlowStepper.restore(graph, {}).step(Other())  # wrong
    m = mine
    graph = embodied_agent_flow(plan=m, execute=other, observe=m, recover=m, done=m)  # wrong
"""
IMPORTS = """
import sys
before = set(sys.modules)
import needlr_core.flow
print({name.partition(".")[0] for name in sys.modules.keys() - before} - sys.stdlib_module_names)
"""


def test_it_needs_the_standard_library_alone(project):
    assert project.python("-c", IMPORTS).stdout == "{'needlr_core'}\n"


def test_the_type_of_the_state_flows_through(project):
    wrong = {("use.py", n) for n, line in enumerate(TYPED.splitlines(), 1) if "# wrong" in line}
    assert project.write({"use.py": TYPED}).type_errors() == wrong
