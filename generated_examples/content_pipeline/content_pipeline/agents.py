from needlr_core import (
    KeywordTerminationCondition,
    agent,
    sequence_member,
    workflow_run_termination_condition,
)

PIPELINE = "content-pipeline"
BRIEF = {"max_tokens": 120}


@agent(instructions="Write two sentences on the topic.", default_options=BRIEF)
@sequence_member(PIPELINE, 10)
class WriterAgent: ...


@agent(
    instructions="Check the draft. If it is false, end with REJECTED on a line of its own.",
    default_options=BRIEF,
)
@sequence_member(PIPELINE, 20)
@workflow_run_termination_condition(KeywordTerminationCondition, "REJECTED", whole_line=True)
class FactCheckerAgent: ...


@agent(instructions="Give the draft a headline.", default_options=BRIEF)
@sequence_member(PIPELINE, 30)
class PublisherAgent: ...
