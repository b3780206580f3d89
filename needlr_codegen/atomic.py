"""Replaces each file in one step, so that a killed or parallel run leaves none half written."""

import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """Write temporary files first, then rename them all. An `OSError` names the real file."""
    remove_drafts(contents)
    drafts: dict[Path, tuple[Path, bytes]] = {}
    try:
        for path, data in contents.items():
            target = Path(os.path.realpath(path))
            draft = target.with_name(f".{target.name}.{os.urandom(6).hex()}.tmp")
            drafts[draft] = target, data
            _write_draft(draft, target, data)
        for draft, (target, data) in drafts.items():
            while not _rename(draft, target):  # A parallel run has removed the draft.
                _write_draft(draft, target, data)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from error
    finally:
        for draft in drafts:
            with suppress(OSError):
                draft.unlink()


def remove_drafts(paths: Iterable[Path]) -> None:
    """Remove the temporary files that a killed run left beside these files."""
    for path in paths:
        folder, name = os.path.split(os.path.realpath(path))
        is_draft = re.compile(rf"\.{re.escape(name)}\.[0-9a-f]{{12}}\.tmp").fullmatch
        with suppress(OSError):
            for draft in filter(is_draft, os.listdir(folder)):
                os.unlink(os.path.join(folder, draft))


def _write_draft(draft: Path, target: Path, data: bytes) -> None:
    draft.write_bytes(data)
    with suppress(FileNotFoundError):
        draft.chmod(target.stat().st_mode)


def _rename(draft: Path, target: Path) -> bool:
    try:
        draft.replace(target)
    except FileNotFoundError:
        if draft.exists():
            raise
        return False
    return True
