"""Decodes source bytes as Python does, and has the error for a file that cannot be read."""

import io
import tokenize
import unicodedata

from needlr_core.topology import rules


def decode(data: bytes) -> str:
    """Honour a BOM or a coding line, and turn every line end into a line feed."""
    data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ParseError(rules.SYNTAX.code, f"it is not valid {error.encoding}", line) from None
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise ParseError(rules.SYNTAX.code, str(error)) from None


def encoding_of(data: bytes) -> str:
    """The encoding of a file that `decode` accepts."""
    return tokenize.detect_encoding(iter(line + b"\n" for line in data.splitlines()).__next__)[0]


def fold(identifier: str) -> str:
    """Python compares identifiers in this form."""
    return identifier if identifier.isascii() else unicodedata.normalize("NFKC", identifier)


def searchable(data: bytes) -> bytes:
    """UTF-8 in which every identifier is spelled as Python sees it, even if the file is broken."""
    if data.isascii() and b"coding" not in data[:400]:
        return data
    try:
        text = decode(data)
    except ParseError:
        text = data.decode(errors="replace")
    return fold(text).encode(errors="replace")


class ParseError(Exception):
    """A file has a syntax error, or is too large or too deeply nested. `code` is the rule's."""

    def __init__(self, code: str, problem: str, line: int = 1, column: int = 1) -> None:
        super().__init__(code, problem, line, column)
        self.code, self.problem, self.line, self.column = code, problem, line, column
