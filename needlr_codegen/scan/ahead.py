"""Reads a project while the parser process works on the files that were read first."""

import re
from functools import cache

from ..project.cache import FileCache, file_key
from ..project.layout import Project
from ..project.source import Source
from ..project.sources import Sources

# Imports are near the top of a file, and searching all of every file would slow each run.
_HEAD_BYTES = 4096


def read_and_parse_ahead(project: Project, files: FileCache) -> Sources:
    """Read the sources, and begin to parse each one that the scanner will surely ask for.

    A wrong guess would start the parser process in every run, as its summary is never cached.
    """

    def parse_ahead(source: Source) -> None:
        if source.data.find(b"needlr_core", 0, _HEAD_BYTES) < 0:
            return
        key = file_key(source.digest)
        if key not in files and _decorator_names().search(source.data):
            from .parse.process import shared_parser  # A cached run does not pay for this import.

            files.expect(key, shared_parser().submit(source.data).result)

    return Sources(project, on_read=parse_ahead)


@cache
def _decorator_names() -> re.Pattern[bytes]:
    from needlr_core.topology.decorator_specs import DECORATORS

    return re.compile(rf"\b(?:{'|'.join(DECORATORS)})\b".encode())
