"""Replaces each file in one step, so that a killed or parallel run leaves none half written."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path


def replace_files(contents: Mapping[Path, bytes]) -> None:
    """Write temporary files first, then rename them all. An `OSError` names the real file."""
    drafts: dict[Path, Path] = {}
    try:
        for path, data in contents.items():
            target = Path(os.path.realpath(path))
            draft = target.with_name(f".{target.name}.{os.urandom(6).hex()}.tmp")
            drafts[draft] = target
            draft.write_bytes(data)
            with suppress(FileNotFoundError):
                draft.chmod(target.stat().st_mode)
        for draft, target in drafts.items():
            draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from error
    finally:
        for draft in drafts:
            with suppress(OSError):
                draft.unlink()
