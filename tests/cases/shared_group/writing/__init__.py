from names import FIRST, Group

from needlr_core import agent, group_chat_member


@agent
@group_chat_member(Group.REVIEW, order=FIRST)
class Writer: ...
