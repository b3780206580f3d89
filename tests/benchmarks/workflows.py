"""Building and running workflows, on a model that answers at once."""

from .measure import report, seconds
from .sides import builders, langgraph, openai_agents, ours

PEERS = {"MAF's builder": builders, "LangGraph": langgraph, "openai-agents": openai_agents}


def compare(work, function, calls, peers):
    modules = {"ours": ours, **{name: PEERS[name] for name in peers}}
    sides = {name: getattr(module, function) for name, module in modules.items()}
    time = seconds(sides, 31, repeats=10, expect=calls)
    for name in peers:
        report(work, time["ours"], name, time[name])


def main():
    compare("10-turn chat", "chat", 10, PEERS)
    compare("3-agent handoff", "handoff", 3, PEERS)
    compare("5-stage pipeline", "pipeline", 5, ["MAF's builder"])
    time = seconds({"ours": lambda: ours.chat(200), "bare": ours.bare_chat}, 61, expect=200)
    report("200-turn chat", time["ours"], "bare `agent.run` loop", time["bare"])
