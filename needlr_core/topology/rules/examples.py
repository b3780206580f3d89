"""Builds the source text of the examples that several files of rules share."""


def agent_class(name: str, *decorators: str) -> str:
    return "".join(f"@{line}\n" for line in ("agent", *decorators)) + f"class {name}: ...\n"


def module(*parts: str) -> str:
    return "\n".join(parts)


def desk(*triage_decorators: str) -> str:
    return module(agent_class("Triage", *triage_decorators), agent_class("Billing"))


def chat(writer_arguments: str, reviewer_arguments: str) -> str:
    return module(
        agent_class("Writer", f"group_chat_member({writer_arguments})"),
        agent_class("Reviewer", f"group_chat_member({reviewer_arguments})"),
    )


def stage(name: str, pipeline: str = "news", order: int = 1) -> str:
    return agent_class(name, f'sequence_member("{pipeline}", {order})')


def decorated_class(name: str, *decorators: str) -> str:
    return "".join(f"@{line}\n" for line in decorators) + f"class {name}: ...\n"


def office(*lead_decorators: str, expert: tuple[str, ...] = ("agent",)) -> str:
    return module(
        decorated_class("Expert", *expert), decorated_class("Lead", "agent", *lead_decorators)
    )


GOOD_DESK = desk('handoffs_to("Billing")')
GOOD_CHAT = chat('"review"', '"review"')
GOOD_STAGE = stage("Writer")
ASKS = "delegates_to(Expert)"
COUNT = '@graph_node("words")\ndef count(text: str) -> int: ...\n\n'
