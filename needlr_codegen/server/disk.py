"""Notices changes to a project's files, and writes its generated modules after a save.

Many editors report no changes, so the server looks itself.
"""

import asyncio
import json
import os
import sys
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from needlr_core.discovery.modules import may_be_package
from needlr_core.topology import rules

from ..diagnostics import FileDiagnostic, Place
from ..project.packaging import SETTINGS_FILES
from ..project.sources import Sources

# A file system's clock may be this far behind the real one.
_CLOCK_LAG_NS = 20_000_000

# A file's inode and size, and the time of its last change. None if there is no such file.
_Stamp = tuple[int, int, int] | None

# The analysis finds every other broken rule itself.
_ABOUT_WRITING = (rules.FOREIGN_OUTPUT.code, rules.FILE_ACCESS.code)


class DiskState:
    """The state of some files and folders, which were read since the time `read_at_ns`."""

    def __init__(self, paths: Iterable[str], read_at_ns: int) -> None:
        self._stamps = {path: _stamp(path) for path in paths}
        start, end = read_at_ns - _CLOCK_LAG_NS, time.time_ns()
        self._changed_while_read = any(
            stamp and start <= stamp[2] <= end for stamp in self._stamps.values()
        )

    def has_changed(self) -> bool:
        return self._changed_while_read or any(
            _stamp(path) != stamp for path, stamp in self._stamps.items()
        )


def paths_behind(sources: Sources) -> Iterator[str]:
    """The files that were read, and the folders, which change when they gain or lose a file."""
    yield from (source.path for source in sources.modules.values())
    if folder := sources.project.folder:
        yield str(folder)
        yield from (str(folder / name) for name in SETTINGS_FILES)
    for package in sources.project.packages:
        yield str(package.root)
        for parent, children, _ in os.walk(package.path):
            yield parent
            children[:] = filter(may_be_package, children)


def _stamp(path: str) -> _Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, max(status.st_mtime_ns, status.st_ctime_ns)


async def generate(root: Path) -> list[FileDiagnostic]:
    """Run `needlr-gen generate` on what is saved, and return why a file could not be written.

    It runs as a process of its own, so the server goes on answering meanwhile.
    """
    folder = root if root.is_dir() else root.parent
    process = await asyncio.create_subprocess_exec(
        # -P keeps the user's folder off the path, so that none of their code is run.
        *(sys.executable, "-P", "-m", "needlr_codegen", "generate", "--output-format=json", root),
        cwd=folder,
        stdin=asyncio.subprocess.DEVNULL,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.PIPE,
    )
    _, report = await process.communicate()
    if process.returncode == 0:
        return []
    try:
        records = json.loads(report)
    except ValueError:
        raise OSError(report.decode(errors="replace").strip()) from None
    return [
        FileDiagnostic(
            Place(str(folder / record["path"])), record["code"], record["message"], record["hint"]
        )
        for record in records
        if record["code"] in _ABOUT_WRITING
    ]
