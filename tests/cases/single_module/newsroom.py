from typing import final

from needlr_core import agent, sequence_member

PIPELINE = "docs.v2"
stage = sequence_member


@final
@agent
@stage(PIPELINE, 10)
@stage(PIPELINE, 30)
class Editor: ...


@stage(order=20, pipeline_name=PIPELINE)
@agent(name='The "fact" checker')
class Checker: ...
