from needlr_core import agent, group_chat_member, group_chat_moderator, subworkflow


@agent(instructions="Pick who speaks next, or give the verdict.")
@group_chat_moderator("assessment")
class Chair: ...


@agent(instructions="Estimate the repair.")
@group_chat_member("assessment")
class Surveyor: ...


@subworkflow(group_chat="assessment", output_from=Chair, max_iterations=4)
class Assessment: ...
