"""Building and running workflows, on a model that answers at once."""

from .measure import report, seconds
from .sides import builders, langgraph, openai_agents, ours

PEERS = {"MAF's builder": builders, "LangGraph": langgraph, "openai-agents": openai_agents}


def compare(work, function, calls, targets):
    modules = {"ours": ours, **{name: PEERS[name] for name in targets}}
    sides = {name: getattr(module, function) for name, module in modules.items()}
    time = seconds(sides, 31, repeats=10, expect=calls)
    for name, at_most in targets.items():
        report(work, time["ours"], name, time[name], at_most)


def main():
    targets = {"MAF's builder": 0.7, "LangGraph": 1, "openai-agents": 1}
    compare("10-turn chat", "chat", 10, targets)
    compare("3-agent handoff", "handoff", 3, targets)
    compare("5-stage pipeline", "pipeline", 5, {"MAF's builder": 0.9})
    time = seconds({"ours": lambda: ours.chat(200), "bare": ours.bare_chat}, 61, expect=200)
    report("200-turn chat", time["ours"], "bare `agent.run` loop", time["bare"], 1.5)
