"""What the parser process and its parent agree on.

The child writes `READY`. Then the parent sends batches: marshalled lists of a file's bytes and
whether positions are wanted. For each file, the child writes one line of JSON: `["answer", data]`,
`["refusal", the arguments of a ParseError]` or `["fault", a traceback]`. It reads a whole batch
before it writes, so the two never wait for each other on full pipes.
"""

READY = b"needlr parser ready\n"

# libcst needs up to 350 MB for each MB of source.
MAX_BYTES = 2_000_000
MAX_SECONDS = 30
