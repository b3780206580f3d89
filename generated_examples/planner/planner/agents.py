from needlr_core import agent, sequence_member


@agent(instructions="Say in one sentence what should be done next, given what has happened.")
@sequence_member("planning", 1)
class StrategistAgent: ...


@agent(instructions="Reply with the one room that the robot should deliver to, and nothing else.")
@sequence_member("planning", 2)
class DispatcherAgent: ...
