from needlr_core import (
    KeywordTerminationCondition,
    agent,
    agent_termination_condition,
    group_chat_member,
)

BRIEF = {"max_tokens": 200}


@agent(instructions="Write the code, or mend it as the review asks.", default_options=BRIEF)
@group_chat_member("code-review", order=1)
class AuthorAgent: ...


@agent(
    instructions="Review the code. If it is right, end with APPROVED on a line of its own.",
    default_options=BRIEF,
)
@group_chat_member("code-review", order=2)
@agent_termination_condition(KeywordTerminationCondition, "APPROVED", whole_line=True)
class ReviewerAgent: ...
