from needlr_core import Returns, agent, edge_from, graph_node, loops_to, output_of, outputs_of

from .models import Note, Verdict
from .research import FINDINGS, Lawyer, Researcher


@graph_node("article", after=FINDINGS)
def brief(
    notes: list[Note] = outputs_of(Researcher), advice: list[str] = outputs_of(Lawyer)
) -> str:
    return "\n".join([*(note.fact for note in notes), *advice])


@agent(instructions="Write it.")
@graph_node("article", after=brief)
class Writer: ...


@agent(instructions="Judge it.")
@graph_node("article", after=Writer)
@loops_to("article", Writer, when=lambda verdict: not verdict.approved, max_rounds=3)
class Critic(Returns[Verdict]): ...


@graph_node("article", after=edge_from(Critic).when(lambda verdict: verdict.approved), answer=True)
async def publish(draft: str = output_of(Writer), *, user: str = "the desk") -> str:
    return f"{draft} (for {user})"
