"""One source file, and the modules that it imports, found without parsing."""

import os
import re
from collections.abc import Iterator
from typing import NamedTuple

_NAME = r"(?!import\b)[^\s.,;:()#*'\"]++"
_DOTTED = rf"{_NAME}(?:[ \t]*+\.[ \t]*+{_NAME})*+"
_IMPORT = re.compile(
    rf"from\b(?P<dots>[. \t]*+)(?P<module>{_DOTTED})?[ \t]*+import\b|import\b(?P<list>[^\n\r;#]*)"
)


class Source(NamedTuple):
    """The file of one module, with its bytes and their SHA-256."""

    module: str
    path: str
    data: bytes
    digest: str
    # Whether its agents count. If not, other modules may still import names and constants from it.
    is_discovered: bool
    # Whether it belongs to another project, which this one depends on.
    is_library: bool = False

    @property
    def is_package(self) -> bool:
        return os.path.basename(self.path) == "__init__.py"


def absolute_name(importer: Source, level: int, module: str) -> str:
    """What a relative import means in `importer`; empty if it climbs out of the top package."""
    if not level:
        return module
    package = importer.module.split(".")
    kept = len(package) - level + importer.is_package
    return ".".join(filter(None, [*package[:kept], module])) if kept > 0 else ""


def imported_names(source: Source, text: str) -> Iterator[str]:
    """The modules in everything that looks like an import, even in a string or a comment."""
    for found in _IMPORT.finditer(re.sub(r"\\(?:\r\n?|\n)|\f", " ", text)):
        if found["list"] is None:
            module = "".join((found["module"] or "").split())
            yield absolute_name(source, found["dots"].count("."), module)
            continue
        for name in re.findall(_DOTTED, found["list"]):
            parts = "".join(name.split()).split(".")[:32]
            yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))
