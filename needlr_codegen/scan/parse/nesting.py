"""Refuses source that is nested so deeply that the parser would overflow its stack.

Chains count as nesting too: `a + b + c`, `a.b().c()` and `elif` after `elif` are all deep trees.
"""

import re
from dataclasses import dataclass

from needlr_core.topology import rules

from .text import ParseError

MAX_BRACKETS = 200  # Python's own limit.
MAX_DEPTH = 2500  # Python's compiler gives up near 3,000.

_TOKEN = re.compile(
    r"""
      (?P<skip>   \#[^\n]* | \\\n )
    | (?P<line>   \n[ \t\f]*+(?=[^\n\#]) )
    | (?P<string> (?P<prefix>\b[a-zA-Z]{1,2})? (?P<quote>'''|\"\"\"|'|") )
    | (?P<open>   [(\[{] )
    | (?P<close>  [)\]}] )
    | (?P<comma>  [,;] )
    | (?P<head>   (?<![a-zA-Z_])(?:lambda|for)\b )
    | (?P<body>   : | \bin\b )
    | (?P<link>   [-+*/%@&|^~.] | << | >> | (?<![a-zA-Z_])(?:and|or|not|if|await|yield)\b )
    """,
    re.VERBOSE,
)
_QUOTES = ("'''", '"""', "'", '"')
_PLAIN_TEXT = {q: re.compile(rf"(?:[^\\{q[0]}]+|\\.|(?!{q}){q[0]})*+", re.S) for q in _QUOTES}
_FORMATTED_TEXT = {
    q: re.compile(rf"(?:[^\\{{{q[0]}]+|\\[^{{]?|\{{\{{|(?!{q}){q[0]})*+", re.S) for q in _QUOTES
}
_FORMAT_SPEC = re.compile(r"[^{}]*")


@dataclass(slots=True)
class _Frame:
    """A statement, a bracket, or a replacement field of an f-string."""

    base: int
    depth: int
    # For a replacement field, the quote of its f-string.
    quote: str | None = None
    in_format_spec: bool = False
    # Open `lambda` and `for` heads, whose commas do not end a chain.
    heads: int = 0


def check_nesting(text: str) -> None:
    # Each level needs a word or a mark, so most files are too short to go deep.
    brackets, others = sum(map(text.count, "([{")), sum(map(text.count, "-+*/%@&|^~.<>'\""))
    if brackets > MAX_BRACKETS or 2 * (brackets + others + len(text.split())) > MAX_DEPTH:
        _DepthMeter(f"\n{text}").run()


class _DepthMeter:
    """Estimates the depth of the syntax tree from tokens, without parsing."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._position = 0
        self._frames = [_Frame(0, 0)]
        # The indentation of each open block, and the depth that its `elif`s have reached.
        self._blocks: list[tuple[int, int]] = []

    def run(self) -> None:
        while token := _TOKEN.search(self._text, self._position):
            self._position = token.end()
            frame = self._frames[-1]
            match token.lastgroup:
                case "link":
                    frame.depth += 1
                case "open":
                    self._open(None)
                case "close" if len(self._frames) > 1:
                    self._close()
                case "comma" if not frame.heads:
                    frame.depth = frame.base
                case "string":
                    frame.depth += 1
                    self._skip_string(token["prefix"] or "", token["quote"])
                case "line" if len(self._frames) == 1:
                    self._start_statement(len(token[0].expandtabs()))
                case "head":
                    frame.depth += 1
                    frame.heads += 1
                case "body" if frame.heads:
                    frame.heads -= 1
                case "body" if frame.quote and token[0] == ":":
                    frame.in_format_spec = True
                    self._skip_format_spec(frame.quote)
            if frame.depth > MAX_DEPTH:
                raise self._too_deep(f"{MAX_DEPTH:,} nested or chained operations")

    def _start_statement(self, indent: int) -> None:
        chain = 0
        while self._blocks and self._blocks[-1][0] >= indent:
            chain = self._blocks.pop()[1]
        depth = (self._blocks[-1][1] if self._blocks else 0) + 1
        if self._text.startswith(("elif", "else"), self._position):
            depth = max(depth, chain + 1)
        self._blocks.append((indent, depth))
        self._frames[0] = _Frame(depth, depth)

    def _open(self, quote: str | None) -> None:
        outer = self._frames[-1]
        outer.depth += 1
        self._frames.append(_Frame(outer.depth, outer.depth, quote))
        if len(self._frames) > MAX_BRACKETS + 1:
            raise self._too_deep(f"{MAX_BRACKETS} nested brackets")

    def _close(self) -> None:
        quote = self._frames.pop().quote
        if quote and self._frames[-1].in_format_spec:
            self._skip_format_spec(quote)
        elif quote:
            self._frames[-1].depth -= 1  # The fields of an f-string are siblings, not a chain.
            self._skip_text(_FORMATTED_TEXT[quote], quote)

    def _skip_string(self, prefix: str, quote: str) -> None:
        is_formatted = prefix.lower() in ("f", "fr", "rf", "t", "tr", "rt")
        self._skip_text((_FORMATTED_TEXT if is_formatted else _PLAIN_TEXT)[quote], quote)

    def _skip_text(self, pattern: re.Pattern[str], quote: str) -> None:
        if not self._enters_field(pattern, quote):
            self._position += len(quote)

    def _skip_format_spec(self, quote: str) -> None:
        self._enters_field(_FORMAT_SPEC, quote)

    def _enters_field(self, pattern: re.Pattern[str], quote: str) -> bool:
        text = pattern.match(self._text, self._position)
        assert text is not None, "these patterns match the empty string"
        self._position = text.end()
        if enters := self._text.startswith("{", self._position):
            self._position += 1
            self._open(quote)
        return enters

    def _too_deep(self, limit: str) -> ParseError:
        line = self._text.count("\n", 0, self._position)
        problem = f"is nested too deeply for the parser: the limit is {limit}"
        return ParseError(rules.TOO_COMPLEX.code, problem, line)
