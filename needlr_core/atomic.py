"""Replaces each file in one step, so that a killed or parallel run leaves none half written."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import mkstemp


def replace_files(contents: Mapping[Path, bytes], *, private: bool = False) -> None:
    """Write a draft of every file, and then rename them all. An `OSError` names the real file.

    A replaced file keeps its mode. A new file gets the usual mode, or if it is `private`, one that
    lets only its owner read it.
    """
    drafts: dict[Path, Path] = {}
    try:
        for path, data in contents.items():
            target = Path(os.path.realpath(path))
            handle, name = mkstemp(prefix=f".{target.name}.", suffix=".tmp", dir=target.parent)
            drafts[draft := Path(name)] = target
            with open(handle, "wb") as file:
                file.write(data)
            if target.exists():
                draft.chmod(target.stat().st_mode)
            elif not private:
                draft.chmod(_usual_mode(draft.with_suffix(".new")))
        for draft, target in drafts.items():
            os.replace(draft, target)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(target)) from error
    finally:
        for draft in drafts:
            with suppress(OSError):
                draft.unlink()


def _usual_mode(unused: Path) -> int:
    """The mode that a new file gets here. `os.umask` tells only by changing it for all threads."""
    unused.touch(exist_ok=False)
    mode = unused.stat().st_mode
    unused.unlink()
    return mode
