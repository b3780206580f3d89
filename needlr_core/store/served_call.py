"""A call that a server makes. Its saves also hold the transcript, so the two always agree."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

from ..controls import Decision
from ..errors import ConflictError, NeedlrError, RefusedError
from ..runtime.guards import GuardChain, RequestData
from ..runtime.result import WorkflowResult
from ..runtime.run.keeper import Arguments
from ..runtime.values.value_type import text_of_answer
from .call import Call
from .database import Connection, Database
from .leases import Leases
from .listing import Status
from .stored import Key, Stored
from .transcript import Transcript, write_messages
from .writer import Rider, Writer

MAX_CONTINUATIONS = 3
"""How often in a row servers go on with an interrupted conversation, which may be killing them."""


class Terms(NamedTuple):
    """What a server requires of a call. If one does not hold, the call is a conflict."""

    workflows: Collection[str]
    """A conversation that exists must be of one of these."""
    message_id: str | None = None
    """The id of the message, which must be new."""
    statuses: Collection[Status] = ()
    """Unless it is empty, the conversation must have one of these."""
    is_continuation: bool = False
    """Nobody asked for the call, so it counts against `MAX_CONTINUATIONS`."""


class _InputGuards(GuardChain):
    """Keeps the crash of a guard apart from the errors that mean a mistake of the caller."""

    async def apply(self, text: str, request_data: RequestData) -> str:
        try:
            return await super().apply(text, request_data)
        except RefusedError:
            raise
        except Exception as error:
            raise NeedlrError(f"An input guard failed with {error!r}") from error


class ServedCall(Call):
    """`on_stored` is called once what is new is in the database."""

    def __init__(
        self,
        database: Database,
        leases: Leases,
        key: Key,
        given: Arguments,
        terms: Terms,
        on_stored: Callable[[], None],
    ) -> None:
        super().__init__(database, leases, key, given)
        built = self._run.built
        built.guards = built.guards._replace(input=_InputGuards(built.guards.input.guards))
        self.transcript = Transcript()
        self._terms, self._on_stored = terms, on_stored
        self._answers: Mapping[str, object] = {}
        self._is_stored = False
        self._run.listen(lambda event: self.transcript.note(event))  # noqa: PLW0108 - it is replaced

    async def _load(self) -> Stored | None:
        # The first save fails if the conversation changes after this, so the checks stay true.
        stored, key, terms = await super()._load(), self._key, self._terms
        if stored and stored.workflow not in terms.workflows:
            raise ConflictError(f"The {key} is of another workflow.")
        if terms.statuses and (stored is None or stored.status not in terms.statuses):
            raise ConflictError(f"The {key} is not {' or '.join(terms.statuses)}.")
        if stored:
            history, engine = stored.result.history, self._run.built.engine
            self.transcript = await Transcript.read(self._database, key, history, engine)
        if terms.message_id is not None and terms.message_id in self.transcript:
            raise ConflictError(f"The {key} has this message already.")
        return stored

    async def _answer(
        self,
        stored: Stored | None,
        decisions: Mapping[str, Decision],
        answers: Mapping[str, object],
    ) -> WorkflowResult | None:
        self._answers = answers
        return await super()._answer(stored, decisions, answers)

    def _new_writer(self, seen: Stored | None, rider: Rider | None = None) -> Writer:
        """The user's words are noted as the input guards passed them."""
        message_id = self._terms.message_id
        if seen and self._answers:
            for question in seen.result.questions:
                if question.is_for_user and question.id in self._answers:
                    text = text_of_answer(self._answers[question.id])
                    answer_id = f"{question.id}-answer" if message_id is None else message_id
                    self.transcript.add_answer(question, answer_id, text)
        elif message_id is not None:
            text = "\n".join(message.text for message in self._run.prompt)
            self.transcript.begin_run(message_id, text, self._run.state.history)
        return super()._new_writer(seen, self._ride)

    def _ride(self, status: Status) -> tuple[Callable[[Connection], None], Callable[[], None]]:
        if status == "waiting":
            self.transcript.add_paused_turns()
        messages, is_first = dict(self.transcript.unsaved), not self._is_stored

        def write(connection: Connection) -> None:
            write_messages(connection, self._key, messages)
            if is_first:
                count = "continuations + 1" if self._terms.is_continuation else "0"
                connection.change(
                    f"UPDATE needlr_conversations SET continuations = {count} WHERE key = ?",
                    self._key.digest,
                )

        def after_commit() -> None:
            self.transcript.mark_saved(messages)
            self._is_stored = True
            self._on_stored()

        return write, after_commit
