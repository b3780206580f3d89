"""What a mock is to answer, whatever its wire format."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Reply:
    text: str = ""
    # Pairs of a name and arguments. Arguments that are a string are sent as they are, where the
    # provider sends arguments as text.
    calls: tuple = ()
    call_id: str | None = None  # The id of every call. By default each has a new one.
    think: bool = True  # Reasoning comes first, signed as the provider signs it.
    finish: str = "stop"  # Or "length", "filter", or one of the provider's own words.
    hosted: bool = False  # The provider ran a web search first.
    mcp_approval: bool = False  # A hosted MCP call wants approval. Only Responses has this.
    cut: bool = False  # The stream closes with no error, halfway through the text.
    status: int = 200  # With an error status, `text` is the message.
    retry_after: int | None = None

    def text_chunks(self):
        middle = len(self.text) // 2
        chunks = [self.text[:middle]] if self.cut else [self.text[:middle], self.text[middle:]]
        return [chunk for chunk in chunks if chunk]


def say(text="", **more):
    return Reply(text, **more)


def call(name, text="", /, **arguments):
    return Reply(text, ((name, arguments),))


def fail(status, retry_after=None):
    return Reply(status=status, retry_after=retry_after)


def arguments_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)
