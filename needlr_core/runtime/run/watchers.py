"""Tells a chat client that wants to know, such as a recorder, when a run begins and ends."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager

from ..agent.turn import AgentParticipant
from ..subworkflow import participants_in
from ..turns.engine import Engine


class RunWatcher:
    """A chat client that is told of each call of a run function that uses it."""

    def _during_run(self) -> AbstractContextManager[None]:
        """Entered once for each agent. It sees the error if the run fails or is cancelled."""
        raise NotImplementedError


@contextmanager
def watched_run(engine: Engine) -> Iterator[None]:
    with ExitStack() as stack:
        for _, participant in participants_in(engine):
            agent = participant.agent if isinstance(participant, AgentParticipant) else None
            if isinstance(client := getattr(agent, "client", None), RunWatcher):
                stack.enter_context(client._during_run())
        yield
