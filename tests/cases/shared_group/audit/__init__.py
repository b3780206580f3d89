import names

import needlr_core as needlr


@needlr.agent
@needlr.group_chat_member(names.Group.REVIEW)
@needlr.agent_termination_condition(needlr.KeywordTerminationCondition, "Lawyer")
class Lawyer: ...


@needlr.agent
@needlr.group_chat_member(group_name="審査")
class Auditor: ...
