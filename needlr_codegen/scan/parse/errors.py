"""The error for a file that the scanner cannot read."""


class ParseError(Exception):
    """A file has a syntax error, or is too large or too deeply nested. `code` is the rule's."""

    def __init__(self, code: str, problem: str, line: int = 1, column: int = 1) -> None:
        super().__init__(code, problem, line, column)
        self.code, self.problem, self.line, self.column = code, problem, line, column
