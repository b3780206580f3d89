"""The rules about the targets of handoffs and delegations."""

from .examples import (
    GOOD_DESK,
    agent_class,
    desk,
    module,
    office,
    stage,
)
from .rule import TARGET, Rule

_TWO_BILLINGS = module(
    "# shop/eu.py\n" + stage("Billing", "eu"), "# shop/us.py\n" + stage("Billing", "us")
)

UNKNOWN_TARGET = Rule(
    "NDL101",
    "A target names no class",
    "no agent class is named {target!r}",
    "use the name of the class, or its full dotted path",
    wrong=desk('handoffs_to("Biling")'),
    right=GOOD_DESK,
    about=TARGET,
)
AMBIGUOUS_TARGET = Rule(
    "NDL102",
    "A target names several classes",
    "{target!r} could be {candidates}",
    "use the full dotted path, or the class itself",
    wrong=module(agent_class("Triage", 'handoffs_to("Billing")'), _TWO_BILLINGS),
    right=module(agent_class("Triage", 'handoffs_to("shop.eu.Billing")'), _TWO_BILLINGS),
    about=TARGET,
)
NOT_AN_AGENT = Rule(
    "NDL103",
    "A target is not an agent",
    "{target} is not an agent",
    "put @agent on that class; decorators are not inherited",
    wrong=module("class Billing: ...\n", agent_class("Triage", "handoffs_to(Billing)")),
    right=module(agent_class("Billing"), agent_class("Triage", "handoffs_to(Billing)")),
    about=TARGET,
)
SELF_HANDOFF = Rule(
    "NDL105",
    "An agent hands off to itself",
    "{agent} hands off to itself",
    "name another agent, or remove the handoff",
    wrong=agent_class("Triage", 'handoffs_to("Triage")'),
    right=GOOD_DESK,
    about=TARGET,
)
REPEATED_HANDOFF = Rule(
    "NDL106",
    "The same handoff is declared twice",
    "{agent} hands off to {target} twice",
    "keep one, and join the reasons",
    wrong=desk('handoffs_to("Billing", "Invoices")', 'handoffs_to("Billing", "Refunds")'),
    right=desk('handoffs_to("Billing", "Invoices and refunds")'),
    about=TARGET,
)
REPEATED_DELEGATION = Rule(
    "NDL137",
    "The same delegation is declared twice",
    "{agent} delegates to {target} twice",
    "keep one, and join the reasons; the model can call a delegate many times",
    wrong=office('delegates_to(Expert, "Tax")', 'delegates_to(Expert, "Law")'),
    right=office('delegates_to(Expert, "Tax and law")'),
    about=TARGET,
)
