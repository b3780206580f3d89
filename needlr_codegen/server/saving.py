"""Writes a project's generated modules after a save."""

import asyncio
import json
import sys
from pathlib import Path

from needlr_core.topology import rules

from ..diagnostics import FileDiagnostic, Place

# The analysis finds every other broken rule itself.
_ABOUT_WRITING = (rules.FOREIGN_OUTPUT.code, rules.FILE_ACCESS.code)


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
