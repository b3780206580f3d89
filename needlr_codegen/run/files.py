"""The stored results of `--resume` and `--save`."""

import os
from pathlib import Path

from needlr_core import FormatError, WorkflowResult
from needlr_core.atomic import replace_files

from .failures import CannotStartError


def read_result(path: Path) -> WorkflowResult:
    try:
        return WorkflowResult.from_json(path.read_bytes())
    except OSError as error:
        raise CannotStartError(f"Cannot read {path}: {error.strerror}.") from None
    except FormatError as error:
        raise CannotStartError(f"Cannot resume from {path}. {error}") from None


def check_writable(path: Path) -> None:
    """Fail now, and not after the model has been paid."""
    try:
        is_special = path.exists() and not path.is_file()
    except OSError as error:
        raise CannotStartError(f"Cannot write {path}: {error.strerror}.") from None
    if is_special:
        raise CannotStartError(f"Cannot write {path}: it is not a regular file.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise CannotStartError(f"Cannot write {path}: {folder} is not a writable folder.")


def write_result(path: Path, result: WorkflowResult) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    replace_files({path: f"{result.to_json()}\n".encode()}, private=True)
