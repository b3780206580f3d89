"""A chat client that records a real model's replies, and gives them again in tests."""

from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from os import PathLike
from pathlib import Path
from typing import Any

from agent_framework import (
    BaseChatClient,
    ChatMiddlewareLayer,
    ChatResponse,
    ChatResponseUpdate,
    FunctionInvocationLayer,
    Message,
    ResponseStream,
    SupportsChatGetResponse,
)

from ..runtime import maf_internals
from ..runtime.agent.user_middleware import catching_refusals
from ..runtime.provider.clients import AGENT_OPTION, AgentAwareClient
from ..runtime.provider.fitting import TakesSeparateMessages
from ..runtime.provider.single_call import CountingAdapter, call_once
from ..runtime.run.watchers import RunWatcher
from .recorded_forms import recorded_reply, recorded_request
from .recording import Recording
from .replies import Response, as_response


class RecordedChatClient(
    AgentAwareClient,
    RunWatcher,
    TakesSeparateMessages,
    FunctionInvocationLayer[Any],
    ChatMiddlewareLayer[Any],
    BaseChatClient[Any],
):
    """A chat client for tests. It replays a recording of a real model, or makes one.

    A reply is found by its agent, instructions, tools and messages. So parallel turns replay in
    any order, whole or streamed. The tools really run, also in a replay.

    Args:
        path: The recording, a JSON file.
        record: A real chat client. It is called, and a new recording replaces the file. A run
            that fails leaves an old recording as it was.
        normalize: Changes each text before it is stored or matched. Use it to hide secrets, and
            things that differ between runs, such as dates.

    Raises:
        FileNotFoundError: There is no recording to replay.
        FormatError: The recording is damaged, or a newer release wrote it.
        TypeError: `record` is not a chat client, or `normalize` is not a function.

    Example:
        ```python
        client = RecordedChatClient("refund.json", record=OpenAIChatClient())  # Once.
        client = RecordedChatClient("refund.json")  # From then on.
        factory = WorkflowFactory(client, packages=["shop"])
        ```
    """

    def __init__(
        self,
        path: str | PathLike[str],
        *,
        record: SupportsChatGetResponse[Any] | None = None,
        normalize: Callable[[str], str] | None = None,
    ) -> None:
        if record is not None and not hasattr(record, "get_response"):
            raise TypeError(f"record must be a chat client, not {record!r}")
        if not (normalize is None or callable(normalize)):
            raise TypeError(f"normalize must be a function from text to text, not {normalize!r}")
        super().__init__(**({} if record is None else maf_internals.tool_loop_arguments(record)))
        self._path = Path(path)
        self._real = record
        self._normalize = normalize or str
        self._recording = (
            Recording.read(self._path) if record is None else Recording.new(self._path)
        )

    def _also_recording(self, other: SupportsChatGetResponse[Any]) -> "RecordedChatClient":
        """A client that adds the replies of another model to the same recording."""
        client = RecordedChatClient(self._path, record=other, normalize=self._normalize)
        client._recording = self._recording
        return client

    def _during_run(self) -> AbstractContextManager[None]:
        return nullcontext() if self._real is None else self._recording.during_run()

    @contextmanager
    def _calling_model(self) -> Iterator[None]:
        """Keep the old recording if the model fails. A plain run gives no other sign of failure."""
        try:
            yield
        except Exception:
            self._recording.keep_old()
            raise

    def _inner_get_response(
        self, *, messages: Sequence[Message], stream: bool, options: Mapping[str, Any], **_: Any
    ) -> Response:
        request = recorded_request(messages, options, self._normalize)
        if self._real is None:
            return as_response(
                lambda: self._recording.reply_to(request).to_response(), stream=stream
            )
        options = {key: value for key, value in options.items() if key != AGENT_OPTION}
        real = catching_refusals(self._real, request.agent)
        adapter = CountingAdapter(request.agent, calls_left=None, prices=None)
        response = call_once(real, adapter, messages, options, stream=stream)

        # With a conversation id, the next request would leave out what the provider has stored.
        def record(reply: ChatResponse) -> ChatResponse:
            reply.conversation_id = None
            reply.model = reply.model or adapter.model
            adapter.show_all_tokens(reply)
            self._recording.add(request, recorded_reply(reply, self._normalize, stream=stream))
            return reply

        async def respond() -> ChatResponse:
            with self._calling_model():
                return record(await response)

        async def updates() -> AsyncIterator[ChatResponseUpdate]:
            with self._calling_model():
                async with response:
                    async for update in response:
                        update.conversation_id = None
                        yield update

        async def finish(_: object) -> ChatResponse:
            return record(await response.get_final_response())

        return ResponseStream(updates(), finalizer=finish) if stream else respond()
